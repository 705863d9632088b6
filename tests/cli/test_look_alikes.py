"""No line of a followed log is lost, whatever its files are called and however alike they are."""

import gzip
import itertools
import lzma
import os
import random
import shutil
import signal
import time
from pathlib import Path
from subprocess import PIPE

import pyarrow as pa
import pytest

import driftnest
from driftnest import DriftnestWarning, InputError
from driftnest.errors import PassingError
from tests.cli.test_rotation import hurried  # noqa: F401
from tests.io.test_field_files import in_a_new_folder  # noqa: F401
from tests.support import DRIFTNEST, records, running, started, wait_for, webhook

BANNER = [-1] * 20
OPTIONS = {"features": ["x"], "checkpoint": "state", "output": "out.jsonl", "follow": True}


def write(path, numbers):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with Path(path).open("a") as file:
        file.writelines(f'{{"id": {number}, "x": {number % 7}}}\n' for number in numbers)
    time.sleep(0.01)  # Files are ordered by time.
    return list(numbers)


def pack(path, target, keeps_time=True):
    Path(target).parent.mkdir(parents=True, exist_ok=True)
    Path(target).write_bytes((lzma if str(target).endswith("xz") else gzip).compress(Path(path).read_bytes()))
    if keeps_time:
        shutil.copystat(path, target)
    Path(path).unlink()


def ids():
    return [row["id"] for row in records("out.jsonl")]


def catch_up(source="app.log", **options):
    driftnest.run(source, stop_at_end=True, **OPTIONS | options)
    return ids()


class History:
    """A log that is written, rotated, packed and pruned at random."""

    def __init__(self, seed):
        self.dice, self.written, self.rotated = random.Random(seed), [], []
        self.copies, self.is_dated = seed % 3 == 0, seed % 2
        self.log = Path("logs/app.log")
        self.source = ("logs/app.log", "logs", "link.log", "logs/app.log")[seed // 2 % 4]
        self.start_file()
        self.add([0])
        Path("link.log").symlink_to(self.log.absolute())

    def add(self, numbers):
        self.written += write(self.log, numbers)

    def write(self):
        self.add(range(len(self.written), len(self.written) + self.dice.choice([1, 3, 50])))

    def start_file(self):
        self.add(BANNER * (self.dice.random() < 0.7))
        if (
            self.copies or self.dice.random() < 0.5
        ):  # A copy of a banner alone cannot be told from its successor.
            self.write()

    def rotate(self):
        if self.is_dated:
            target = self.log.with_name(f"app.log.20260301-{len(self.rotated):06}")
        else:
            for place, old in enumerate(self.rotated):
                name = f"app.log.{len(self.rotated) - place + 1}" + ".gz" * (old.suffix == ".gz")
                self.rotated[place] = old.rename(old.with_name(name))
            target = self.log.with_name("app.log.1")
        (shutil.copy if self.copies else os.rename)(self.log, target)
        self.log.write_text("")
        self.rotated.append(target)
        self.start_file()

    def pack(self):
        for place, old in enumerate(self.rotated[:-1]):
            if old.suffix != ".gz":
                self.rotated[place] = old.with_name(old.name + ".gz")
                pack(old, self.rotated[place], keeps_time=not self.is_dated)

    def go_on(self):
        for _ in range(self.dice.randint(0, 5)):
            self.dice.choice([self.write, self.rotate, self.rotate, self.pack])()
            time.sleep(self.dice.choice([0, 0, 0.15]))


@pytest.mark.parametrize("seed", range(int(os.environ.get("DRIFTNEST_HISTORIES", 16))))
def test_rows_out_are_rows_in_after_any_history(seed):
    history = History(seed)
    catch_up(history.source)
    for _ in range(4):
        history.go_on()
        with running(history.source, **OPTIONS):
            history.go_on()
    assert catch_up(history.source) == history.written


@pytest.mark.parametrize("lengths", [(5, 10), (10, 0), (0, 10), (0, 0)])
@pytest.mark.parametrize("follow", [False, True])
def test_files_of_a_folder_may_begin_alike_or_be_alike(lengths, follow):
    written = []
    for name, length in zip("ab", lengths, strict=True):
        written += write(f"logs/{name}.log", [*BANNER, *range(len(written), len(written) + length)])
        assert catch_up("logs", follow=follow) == written
    Path("logs/a.log").unlink()
    assert catch_up("logs", follow=follow) == written
    written += write("logs/c.log", [*BANNER, 99])
    assert catch_up("logs", follow=follow) == written


def test_a_copy_that_lacks_the_last_rows_is_not_read_again():
    write("app.log", range(30))
    shutil.copy("app.log", "early")
    write("app.log", range(30, 40))
    catch_up()
    shutil.copy("early", "app.log.1")
    os.truncate("app.log", 0)
    write("app.log", range(40, 50))
    assert catch_up() == catch_up() == list(range(50))


def test_a_run_that_began_on_no_log_keeps_its_place():
    write("app.log.1", [900])
    with pytest.warns(DriftnestWarning, match="The run waits for it"), running("app.log", **OPTIONS):
        wait_for(Path("state/start.json").exists)
    write("app.log.2", range(4))
    write("app.log", range(4, 9))
    assert catch_up() == list(range(9))


def test_rows_that_left_an_empty_log_unread_are_a_gap():
    write("app.log", range(30))
    catch_up()
    Path("app.log").rename("app.log.1")
    write("app.log", [])
    catch_up()
    write("app.log", range(30, 40))
    Path("app.log").rename("elsewhere")
    write("app.log", range(40, 50))
    with pytest.raises(InputError, match="may have had more rows"):
        catch_up()


@pytest.mark.parametrize("first", ["ERR,ERR", "kW,kW", "a,b,c"])
def test_a_later_file_keeps_the_layout_of_the_first(first):
    Path("in.csv").write_text("A title\nid,x\n,°C\n" + "".join(f"{number},1.5\n" for number in range(50)))
    catch_up("in.csv", on_bad_row="skip")
    Path("in.csv").unlink()
    Path("in.csv").write_text(f"Another title\nid,x\n,°C\n{first}\n50,2.5\n")
    with pytest.warns(DriftnestWarning):
        result = driftnest.run("in.csv", on_bad_row="skip", on_gap="skip", stop_at_end=True, **OPTIONS)
    assert (ids(), result.n_skipped) == (list(range(51)), 1)


@pytest.mark.parametrize(
    ("log", "rotated", "options"),
    [
        ("app.log", "app.1.log", {}),
        ("app.log", "app.log.1.xz", {}),
        ("app.log", "old/app.log.1.gz", {}),
        ("app.log", "anywhere/app.log.1", {"rotated_in": "anywhere"}),
        ("logs/current/conn.log", "logs/2026-03-01/conn.10:00:00-11:00:00.log.gz", {}),
    ],
)
def test_rotated_files_are_found(log, rotated, options):
    write(log, range(30))
    catch_up(log, **options)
    write(log, range(30, 40))
    (pack if rotated.endswith("z") else os.renames)(log, rotated)
    write(log, range(40, 50))
    assert catch_up(log, **options) == list(range(50))


def test_a_link_may_be_turned_to_another_file():
    write("pod/0.log", range(30))
    Path("app.log").symlink_to("pod/0.log")
    catch_up()
    write("pod/0.log", range(30, 40))
    write("pod/1.log", range(40, 50))
    Path("app.log").unlink()
    Path("app.log").symlink_to("pod/1.log")
    assert catch_up() == list(range(50))


def test_a_link_reads_no_other_log():
    write("d/node1.log", range(30))
    Path("app.log").symlink_to("d/node1.log")
    catch_up()
    write("d/node2.log", [900])
    assert catch_up() == list(range(30))


def test_rows_above_a_header_that_comes_again_are_rows():
    rows = [f"{number},1.5\n" for number in range(40)]
    Path("in.csv").write_text("".join(["id,x\n", *rows[:30]]))
    catch_up("in.csv")
    shutil.copy("in.csv", "in.csv.1")
    Path("in.csv").write_text("".join([*rows[30:35], "id,x\n", *rows[35:]]))
    assert catch_up("in.csv") == catch_up("in.csv") == list(range(40))


def test_half_a_line_that_is_finished_too_late_repeats_no_file():
    Path("in.csv").write_text("id,x\n" + "".join(f"{number},1.5\n" for number in range(30)) + "30,1")
    catch_up("in.csv")
    Path("in.csv").rename("in.csv.1")
    Path("in.csv").touch()
    catch_up("in.csv")
    with Path("in.csv.1").open("a") as file:
        file.write(".5\n31,1.5\n")
    with pytest.warns(DriftnestWarning, match="only half of its line"):
        assert catch_up("in.csv") == list(range(32))


def test_a_packed_file_from_the_future_is_read():
    write("app.log", range(30))
    catch_up()
    write("app.log", [30])
    pack("app.log", "app.log.1.gz")
    os.utime("app.log.1.gz", (time.time() + 3600,) * 2)
    assert catch_up() == list(range(31))


def test_an_old_log_that_is_packed_later_is_left_alone():
    write(old := "app.log.20260301-101500", [900])
    write("app.log", range(30))
    catch_up()
    pack(old, f"{old}.gz", keeps_time=False)
    assert catch_up() == list(range(30))


@pytest.mark.parametrize("form", ["{0},{0}.5\n", '{{"id": {0}, "x": 1}}\n'])
def test_a_writer_that_does_not_append_leaves_a_hole_that_is_no_row(form):
    with Path("app.log").open("w", buffering=1) as writer:
        writer.write("id,x\n" * ("id" not in form))
        for number in range(3):
            writer.writelines(map(form.format, range(30 * number, 30 * number + 30)))
            assert catch_up() == list(range(30 * number + 30))
            shutil.copy("app.log", f"app.log-2026030{number}")
            os.truncate("app.log", 0)


@pytest.mark.parametrize("spoil", [os.remove, lambda path: os.truncate(path, 0)])
def test_an_output_that_is_spoiled_ends_the_run(spoil):
    def follow_and_spoil():
        with running("app.log", **OPTIONS) as run:
            wait_for(lambda: len(ids()) == 30)
            spoil("out.jsonl")
            write("app.log", [30])
            wait_for(run.done, 10)

    write("app.log", range(30))
    with pytest.raises(OSError, match="removed or cut short"):
        follow_and_spoil()


def test_a_signal_in_the_middle_of_parsing_is_no_bad_input():
    Path("in.csv").write_text("id,x\n" + "1,2.5\n" * 3_000_000)
    spin = (
        "import os, signal, threading; from driftnest import cli; from driftnest.io.formats import "
        "delimited as d\n"
        "read, calls = d.arrow_csv.read_csv, []\n"
        "def hit(*given):\n"
        "    calls.append(0); len(calls) == 2 and threading.Timer(0.003, os.kill, [os.getpid(), "
        "15]).start()\n"
        "    return read(*given)\n"
        "d.arrow_csv.read_csv = hit; cli.main()"
    )
    with started(DRIFTNEST[0], "-c", spin, "run", "in.csv", "--features", "x", stderr=PIPE) as process:
        assert process.wait(60) == 128 + signal.SIGTERM, process.stderr.read()


def test_a_passing_fault_is_told_from_a_lasting_one(monkeypatch):
    def fail(*_):
        raise OSError(5, "Input/output error")

    write("in.jsonl", range(30))
    monkeypatch.setattr(pa, "input_stream", fail)
    with pytest.raises(PassingError):
        driftnest.run("in.jsonl")


@pytest.mark.parametrize(("status", "exit_status"), [(503, 1), (404, 2)])
def test_a_hub_that_is_down_lets_a_service_restart(status, exit_status):
    pytest.importorskip("huggingface_hub")
    Path("in.txt").write_text("a text\n")
    with webhook(itertools.repeat(status)) as (url, _):
        settings = {"HF_ENDPOINT": url, "HF_HOME": "hub", "HF_HUB_OFFLINE": "0", "no_proxy": "127.0.0.1"}
        arguments = "run", "in.txt", "--format", "lines", "--encoder", "some/model"
        with started(*DRIFTNEST, *arguments, env=os.environ | settings, stderr=PIPE) as process:
            assert process.wait(120) == exit_status, process.stderr.read()
