"""Mixed faults, thrown at a service. It must end with the rows, events and alerts of an unbroken run."""

import contextlib
import gzip
import json
import os
import random
import resource
import shutil
import signal
import subprocess
import tempfile
import threading
import time
import warnings
from collections import Counter
from pathlib import Path

import numpy as np

import driftnest
from benchmarks.data import print_table
from driftnest import datasets
from tests.kafka_mock import Cluster, produce, receive
from tests.support import DRIFTNEST, records, subjects, wait_for, webhook

N_FAULTS, ROWS_FOR_A_FAULT = 200, 400
SETTINGS = {"parameters": {"window_size": 200}, "on_bad_row": "skip", "labels": "immediate"}
FLAGS = (
    "--set",
    "window_size=200",
    "--on-bad-row",
    "skip",
    "--checkpoint",
    "state",
    "--checkpoint-every",
    "0.2",
)


def sensors(n_rows):
    values = datasets.machine(max(n_rows, 4000)).arrays()[0][:, :2].tolist()
    for number in range(n_rows):
        x, y = values[number // 2 + 1000 * (number % 2)]
        yield {"id": number, "site": "pq"[number % 2], "x": x + 500 * (number % 1500 > 1300), "y": y}


def texts(n_rows):
    numbers, usual = np.arange(n_rows), np.random.default_rng(0).integers(4, size=n_rows)
    chosen = np.where(numbers % 1500 > 1300, 10 + numbers // 1500, usual)
    return ({"id": number, "text": text} for number, text in enumerate(subjects(chosen)))


class Service:
    """The command, restarted whenever it ends, as systemd would."""

    def __init__(self, folder, rows, options, is_kafka):
        self.folder, self.options, self.n_sent = folder, options, 0
        self.lines = [json.dumps(row) + "\n" for row in rows]
        self.log, self.process, self.stack = folder / "in.jsonl", None, contextlib.ExitStack()
        self.is_hook_dead = threading.Event()
        self.url, self.posted = self.stack.enter_context(webhook(self._statuses()))
        self.cluster = self.stack.enter_context(contextlib.closing(Cluster())) if is_kafka else None
        self.source = self.cluster.topic() if is_kafka else self.log
        self.output = self.cluster.topic() if is_kafka else "out.jsonl"
        self.stack.callback(self.kill)
        self.log.touch()
        if not is_kafka:  # As on Kubernetes, the log is given through a link.
            (folder / "links").mkdir()
            (source := folder / "links" / "app.jsonl").symlink_to(self.log)
            self.source = source

    def _statuses(self):
        while True:
            yield 503 if self.is_hook_dead.is_set() else 200

    def command(self):
        own = [word for name, value in self.options.items() for word in (f"--{name}", value)]
        outputs = (
            "-o",
            self.output,
            "--events",
            "events.jsonl",
            "--alerts",
            "alerts.jsonl",
            "--alerts",
            self.url,
        )
        follow = [] if self.cluster else ["--follow"]
        return [
            *DRIFTNEST,
            "run",
            self.source,
            *follow,
            *outputs,
            "--roll",
            "30kB",
            "--silence",
            "never",
            *FLAGS,
            *own,
        ]

    def keep_running(self):
        if not self.process or self.process.poll() is not None:
            with (self.folder / "messages").open("a") as messages:
                self.process = subprocess.Popen(self.command(), cwd=self.folder, stderr=messages)

    def send(self, n_rows):
        lines, self.n_sent = self.lines[self.n_sent : self.n_sent + n_rows], self.n_sent + n_rows
        if self.cluster:
            produce(self.source, lines)
        else:
            self.write("".join(lines))

    def write(self, text):
        with self.log.open("a") as file:
            file.write(text)

    def catch_up(self):
        def has_all():
            self.keep_running()
            with contextlib.suppress(OSError, ValueError):
                return any(row["id"] == self.n_sent - 1 for row in self.rows())

        wait_for(has_all)

    def rolled(self, name):
        paths = [*sorted(self.folder.glob(f"{name}-*.jsonl")), self.folder / f"{name}.jsonl"]
        return [record for path in paths for record in records(path)]

    def rows(self):
        return (
            [json.loads(each.value()) for each in receive(self.output)]
            if self.cluster
            else self.rolled("out")
        )

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        self.process.wait(60)

    def full_disk(self):
        """A limit on the size of files cuts a write short, as a full disk does."""
        resource.prlimit(self.process.pid, resource.RLIMIT_FSIZE, (random.randint(1, 30_000),) * 2)
        self.send(50)
        self.process.wait(60)

    def torn_line(self):
        line, self.n_sent = self.lines[self.n_sent], self.n_sent + 1
        self.write(line[:12])
        time.sleep(0.4)
        self.write(line[12:] + line[:9] + "\n")  # The second is never finished.

    def _make_room(self):
        for old in self.folder.glob("in.jsonl.?"):
            packed = old.with_name(f"in.jsonl-{time.time_ns()}.gz")
            packed.write_bytes(gzip.compress(old.read_bytes()))
            shutil.copystat(old, packed)
            old.unlink()
        return self.log.with_name("in.jsonl.1")

    def rename(self):
        self.log.rename(self._make_room())
        self.log.touch()

    def copy_and_truncate(self):
        shutil.copy(self.log, self._make_room())
        os.truncate(self.log, 0)

    def look_alike(self):
        """Two files in turn begin with the same banner, which is of bad rows."""
        for _ in range(2):
            self.rename()
            self.write("starting\n" * 20)
            self.send(5)

    def empty_log(self):
        """The service stops on an empty log, which is filled and rotated while it is down."""
        self.rename()
        time.sleep(1)
        self.stop()
        self.send(20)
        self.rename()

    def outage(self):
        self.cluster.call("broker_set_down", 1)
        time.sleep(random.uniform(0.2, 3))
        if random.random() < 0.3:
            self.stop()
        self.cluster.call("broker_set_up", 1)

    def dead_webhook(self):
        (self.is_hook_dead.clear if self.is_hook_dead.is_set() else self.is_hook_dead.set)()


def soak(folder, kind, is_kafka, n_faults, seed=0):
    """Return the faults, and for each kind of result, how many there were and whether they were right."""
    random.seed(seed)
    rows = list((sensors if kind == "keys" else texts)((n_faults + 1) * ROWS_FOR_A_FAULT))
    options = {"key": "site", "ignore": "id"} if kind == "keys" else {"text": "text"}
    faults = ["kill", "stop", "full_disk", "dead_webhook"]
    faults += (
        ["outage"] * 2
        if is_kafka
        else ["torn_line", "rename", "copy_and_truncate", "look_alike", "empty_log"]
    )
    thrown = [fault for _ in range(n_faults) for fault in random.sample(faults, len(faults))][:n_faults]
    service = Service(folder, rows, options, is_kafka)
    with service.stack:
        for number, fault in enumerate(thrown, 1):
            service.send(number * ROWS_FOR_A_FAULT - service.n_sent)
            service.catch_up()
            service.send(300)
            time.sleep(random.uniform(0, 0.4))
            getattr(service, fault)()
        service.send(len(rows) - service.n_sent)
        service.is_hook_dead.clear()
        service.catch_up()
        service.stop()
        subprocess.run([*service.command(), "--stop-at-end"], cwd=folder, check=True, capture_output=True)
        found = {
            "rows": service.rows(),
            "events": service.rolled("events"),
            "alerts": service.rolled("alerts"),
        }
    if is_kafka:  # At least once, and the repeats are alike.
        found["rows"] = list(map(json.loads, dict.fromkeys(map(json.dumps, found["rows"]))))
    found["posted"] = list({alert["id"]: alert for alert in service.posted}.values())
    expected = unbroken(folder / "whole", service.lines, options)
    for results in found, expected:  # Events are in order within a key.
        results["events"].sort(key=lambda event: event.get("key") or "")
    return Counter(thrown), {name: (len(each), each == found[name]) for name, each in expected.items()}


def unbroken(folder, lines, options):
    folder.mkdir()
    (folder / "in.jsonl").write_text("".join(lines))
    paths = {name: folder / f"{name}.jsonl" for name in ("output", "events", "alerts")}
    with warnings.catch_warnings(action="ignore"):
        driftnest.run(folder / "in.jsonl", **paths, **SETTINGS, **options)
    rows, events, alerts = map(records, paths.values())
    return {"rows": rows, "events": events, "alerts": alerts, "posted": alerts}


def main(folder):
    lines = []
    for seed, (kind, is_kafka) in enumerate(
        (kind, each) for each in (False, True) for kind in ("keys", "text")
    ):
        with tempfile.TemporaryDirectory() as place:
            faults, results = soak(Path(place), kind, is_kafka, N_FAULTS // 4, seed)
        verdicts = (f"{count:,} {'same' if is_same else 'DIFFER'}" for count, is_same in results.values())
        lines.append((f"{kind}, {'Kafka' if is_kafka else 'a followed file'}", faults.total(), *verdicts))
    print_table(("run", "faults", "rows", "events", "alerts in the file", "alerts at the webhook"), lines)
