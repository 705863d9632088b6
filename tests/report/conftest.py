import pytest

from tests.support import find_program

QUIET = "--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=find_program("chromium"), args=[*QUIET, "--disable-gpu"]
        )
