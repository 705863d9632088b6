"""Drive the system's Firefox by its own Marionette protocol. Playwright drives only its own patched build."""

import contextlib
import json
import socket
import subprocess

from tests.support import find_program, started, wait_for

_ELEMENT = "element-6066-11e4-a52e-4f735466cecf"  # WebDriver's name for a reference to one.
_PREFERENCES = {
    "marionette.port": 0,  # It takes a free port on loopback, and writes that into the profile.
    "browser.download.folderList": 2,
    "browser.download.alwaysOpenPanel": False,
    # The pages are files, so it needs no network.
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
}


class Firefox:
    def __init__(self, stream):
        self.stream = stream
        self._read()
        self.send("NewSession")

    def send(self, command, **arguments):
        message = json.dumps([0, 0, f"WebDriver:{command}", arguments]).encode()
        self.stream.write(b"%d:%s" % (len(message), message))
        self.stream.flush()
        _, _, error, result = self._read()
        assert not error, error
        return result

    def evaluate(self, expression):
        return self.send("ExecuteScript", script=f"return {expression}", args=[])["value"]

    def open_tab(self, path):
        handle = self.send("NewWindow", type="tab")["handle"]
        self.send("SwitchToWindow", handle=handle)
        self.send("Navigate", url=path.as_uri())
        wait_for(lambda: self.evaluate("'ready' in document.body.dataset"), 30)
        return handle

    def type(self, selector, text):
        self.send("ElementSendKeys", id=self._find(selector), text=text)

    def click(self, selector):
        self.send("ElementClick", id=self._find(selector))

    def _find(self, selector):
        return self.send("FindElement", using="css selector", value=selector)["value"][_ELEMENT]

    def _read(self):
        length = b"".join(iter(lambda: self.stream.read(1) or b":", b":"))
        return json.loads(self.stream.read(int(length)))


@contextlib.contextmanager
def firefox(profile, downloads):
    profile.mkdir(exist_ok=True)
    preferences = _PREFERENCES | {"browser.download.dir": str(downloads)}
    lines = [f"user_pref({json.dumps(name)}, {json.dumps(value)});" for name, value in preferences.items()]
    (profile / "user.js").write_text("\n".join(lines))
    port = profile / "MarionetteActivePort"
    arguments = "--headless", "--marionette", "--no-remote", "--profile", profile
    with started(find_program("firefox"), *arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
        wait_for(lambda: port.exists() and port.read_text())
        with (
            socket.create_connection(("127.0.0.1", int(port.read_text())), timeout=120) as connection,
            connection.makefile("rwb") as stream,
        ):
            yield Firefox(stream)
