"""Pipes, signals and metrics, with real processes."""

import json
import signal
import socket
import subprocess
import urllib.request
from subprocess import PIPE

import pytest

import driftnest
from tests.support import DRIFTNEST, blobs, find_program, free_port, needs_program, started, wait_for

ROWS = blobs(n_rows=200)[0].round(3)


def count_lines(path):
    return path.read_text().count("\n") if path.exists() else 0


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_open_pipe_gets_answers_and_metrics_and_a_signal_ends_it_cleanly(tmp_path, number):
    port, output = free_port(), tmp_path / "out.csv"
    options = "-o", output, "--save-model", tmp_path / "model.dn", "--prometheus", port
    with started(*DRIFTNEST, "run", "-", *options, stdin=PIPE, stderr=PIPE) as process:
        print("x,y", *(f"{x},{y}" for x, y in ROWS), sep="\n", file=process.stdin, flush=True)
        wait_for(lambda: count_lines(output) == 201)
        print("0,0", file=process.stdin, flush=True)
        wait_for(lambda: count_lines(output) == 202)
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        page = opener.open(f"http://127.0.0.1:{port}/metrics").read().decode()
        for line in (
            "rows_total 201.0",
            "clusters 3.0",
            "lag_rows 0.0",
            "noise_share 0.",
            'events_total{kind="birth"}',
        ):
            assert f"driftnest_{line}" in page
        process.send_signal(number)
        assert process.wait(60) == 0
        assert "labeled 201 rows" in process.stderr.read()
    assert driftnest.load(tmp_path / "model.dn").n_open_rows_ == 201


@needs_program("mosquitto")
def test_messages_from_a_broker_are_labeled_as_they_come(tmp_path):
    port, output = free_port(), tmp_path / "out.jsonl"
    (tmp_path / "broker.conf").write_text(f"listener {port} 127.0.0.1\nallow_anonymous true\n")
    topic = ["-h", "127.0.0.1", "-p", str(port), "-t", "sensors", "-q", "1"]

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    def publish(rows, *options):
        messages = "".join(json.dumps({"x": x, "y": y}) + "\n" for x, y in rows.tolist())
        subprocess.run(["mosquitto_pub", *topic, "-l", *options], input=messages, text=True, check=True)

    with started(find_program("mosquitto"), "-c", tmp_path / "broker.conf"):
        wait_for(is_listening)
        publish(ROWS[:1], "--retain")
        with (
            started("mosquitto_sub", *topic, stdout=PIPE) as subscriber,
            started(*DRIFTNEST, "run", "-", "-o", output, stdin=subscriber.stdout) as process,
        ):
            wait_for(lambda: count_lines(output) == 1)
            publish(ROWS[1:])
            wait_for(lambda: count_lines(output) == 200)
            subscriber.terminate()
            assert process.wait(60) == 0
    written = [json.loads(line) for line in output.read_text().splitlines()]
    assert [row["x"] for row in written] == ROWS[:, 0].tolist()
    assert len({row["cluster"] for row in written[-50:]} - {-1}) == 3
