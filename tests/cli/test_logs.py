"""Logs from real runs, through kills and full disks."""

import csv
import json
import resource
import signal
import subprocess
import sys

import numpy as np
import pytest
from support import ROOT, bump, in_background, inline, wait_until

from fringeline import Result, Sender, Stamp
from fringeline.acquire.stream.endpoints import ANY_PORT
from fringeline.common.stream_names import new_name
from fringeline.run.live import AlarmWatch

FRAME = bump((32, 32))
STAGE = """
def count(result):
    n = result.stamp.sequence
    return None if n % 7 == 3 else {f"n{k}": n + k / 64 for k in range(20 + min(n // 5, 40))}
"""


@pytest.fixture
def options(tmp_path):
    (tmp_path / "mine.py").write_text(STAGE)
    return "--denoise", "none", "--stage", f"{tmp_path / 'mine.py'}:count"


def checked_rows(path):
    """Return a log's rows, which must be whole and have all the stage's values in their places."""
    assert path.read_bytes().endswith(b"\r\n")
    with path.open(newline="", encoding="utf-8-sig") as file:
        header, *cells = csv.reader(file)
    rows = [dict(zip(header, row, strict=True)) for row in cells]
    for row in rows:
        n = int(row["sequence"])
        due = {} if n % 7 == 3 else {f"n{k}": n + k / 64 for k in range(20 + min(n // 5, 40))}
        assert {k: float(v) for k, v in row.items() if k.startswith("n") and v} == due
    return rows


def line_count(path):
    return path.read_bytes().count(b"\n") if path.exists() else 0


def fill_the_disk(run, path):
    limit = path.stat().st_size + 3000
    resource.prlimit(run.pid, resource.RLIMIT_FSIZE, (limit, limit))


def test_no_frame_lacks_its_row_through_a_kill_and_a_full_disk(start, options, tmp_path):
    a, b, c = (tmp_path / f"{name}.csv" for name in "abc")
    with Sender(ANY_PORT, lossless=True) as sender:
        words = "run", "phase", "--from", sender.endpoint, "--lossless", *options, "--log"
        killed = start(*words, a)
        sending = in_background(lambda: [sender.send(FRAME) for _ in range(100)])
        wait_until(lambda: line_count(a) > 20, 120)
        killed.kill()
        killed.wait()
        full = start(*words, b)
        sending.result(120)
        in_background(lambda: [sender.send(FRAME) for _ in range(30)]).result(120)
        wait_until(lambda: b"\n" in b.read_bytes().partition(b",129,")[2])
        fill_the_disk(full, b)
        sending = in_background(lambda: [sender.send(FRAME) for _ in range(70)])
        assert full.wait(60) == 1
        assert f"Logging to {b} stopped: File too large" in full.output()
        left = 199 - int(checked_rows(b)[-1]["sequence"])
        inline(*words, c, "--frames", left, check=True)
        sending.result(30)
    logs = [[int(row["sequence"]) for row in checked_rows(path)] for path in (a, b, c)]
    assert sorted({n for log in logs for n in log}) == list(range(200))


def test_a_live_stream_outlasts_a_full_disk(start, options, tmp_path):
    log, report = tmp_path / "a.csv", tmp_path / "a.json"
    with Sender(ANY_PORT) as sender:
        words = "--from", sender.endpoint, "--log", log, "--report", report, *options
        run = start("run", "phase", *words)
        assert sender.wait_for_receiver(120)
        wait_until(lambda: sender.send(FRAME) or line_count(log) > 10)
        fill_the_disk(run, log)
        wait_until(lambda: sender.send(FRAME) or "stopped: File too large" in run.output())
        for _ in range(20):
            sender.send(FRAME)
            with pytest.raises(subprocess.TimeoutExpired):
                run.wait(0.02)
        run.send_signal(signal.SIGINT)
        assert run.wait(30) == 1
    figures, rows = json.loads(report.read_text()), checked_rows(log)
    assert figures["log"]["rows"] == len(rows) > 9
    assert figures["processed"] == len(rows) + figures["log"]["missed"] > len(rows) + 1


def test_a_killed_program_leaves_all_its_rows(tmp_path):
    program = f"""{STAGE}
import fringeline, time
log = fringeline.Log("a.csv")
for n in range(10**6):
    result = fringeline.Result(stamp=fringeline.Stamp("a", n))
    result.numbers = count(result) or {{}}
    log.write(result)
    print(n, flush=True)
    time.sleep(0.002)
"""
    command = [sys.executable, "-c", program]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as writer:
        wait_until(lambda: line_count(tmp_path / "a.csv") > 100)
        writer.kill()
        given = len(writer.stdout.readlines())
    sequences = [int(row["sequence"]) for row in checked_rows(tmp_path / "a.csv")]
    assert sequences == list(range(len(sequences)))
    assert len(sequences) > given - 100


def test_process_names_each_rows_file_and_replaces_nothing_unasked(options, tmp_path):
    np.save(tmp_path / "=größe.npy", [FRAME] * 12)
    words = "process", "phase", "=größe.npy", *options, "-o", "a.csv"
    inline(*words, cwd=tmp_path, check=True)
    before = (tmp_path / "a.csv").read_bytes()
    found = [(r["file"], r["frame"], r["time"]) for r in checked_rows(tmp_path / "a.csv")]
    assert found == [("'=größe.npy", str(n), "") for n in range(12)]
    np.save(tmp_path / "=größe.npy", np.arange(4096, dtype=np.uint16).reshape(64, 64))
    for arguments, message in (
        (words, "--overwrite"),
        ((*words, "--overwrite"), "--phase-range"),
        (("run", "phase", "--log", "a.csv"), "--overwrite"),
        (("run", "phase", "--log", "a.txt"), ".csv file"),
        (("run", "phase", "--log", "b.csv", "--report", "b.csv"), "of their own"),
    ):
        done = inline(*arguments, cwd=tmp_path)
        assert (done.returncode, message in done.stderr) == (1, True), done.stderr
    assert (tmp_path / "a.csv").read_bytes() == before


def test_only_complete_sets_have_rows(tmp_path):
    np.save(tmp_path / "in.npy", np.ones((7, 8, 8)))
    toy = sys.executable, ROOT / "tests" / "toy_mode.py"
    subprocess.run([*toy, "process", "toy", "in.npy", "-o", "a.csv"], cwd=tmp_path, check=True)
    with (tmp_path / "a.csv").open(encoding="utf-8-sig") as file:
        rows = [(row["frame"], row["sets"]) for row in csv.DictReader(file)]
    assert rows == [("2", "1"), ("5", "2")]


def test_an_alarm_is_told_once_when_raised_and_once_when_it_clears(caplog):
    left, right, again = (new_name(camera=name) for name in ("left", "right", "left"))
    raised = [(left, ""), (left, "a"), (right, ""), (left, "ab"), (again, "ab"), (again, "b")]
    watch = AlarmWatch()
    for n, (stream, names) in enumerate(raised):
        watch.tell(Result(stamp=Stamp(stream, n), info={"alarms": tuple(names)} if names else {}))
    assert [message.partition("The alarm ")[2] for message in caplog.messages] == [
        "a is raised, at frame 1.",
        "b is raised, at frame 3.",
        "a has cleared, at frame 5.",
    ]


def test_a_live_run_tells_of_an_alarm_and_not_of_its_flag_too(driven, caplog, monkeypatch):
    def sound(booking, result):
        if result.stamp.sequence in (1, 2):
            result.flags.add("alarm")
            result.info["alarms"] = ("hot",)

    run = driven("phase", denoise="none")
    monkeypatch.setattr(run.recordings, "mark", sound)
    run.feed([FRAME] * 5)
    told = [text.partition(" ")[2] for text in caplog.messages if "alarm" in text]
    assert told == [
        "The alarm hot is raised, at frame 1.",
        "The alarm hot has cleared, at frame 3.",
    ]
