"""What commands leave on the disk and on the terminal, under odd names and rough treatment."""

import json
import os
import resource
import signal
import subprocess

import numpy as np
import pytest
import tifffile
from support import COMMAND, cli, inline, wait_until

from fringeline import Recording, Sender
from fringeline.acquire.stream.endpoints import ANY_PORT

PHASE = "process", "phase", "--denoise", "none"
ODD = os.fsdecode(b"caf\xe9\x1b]0;x\x07")
SHOWN = r"caf\xe9\x1b]0;x\x07"


def hidden(folder):
    return set(folder.glob(".*"))


def test_the_next_run_clears_what_a_killed_one_left_but_not_what_a_live_one_uses(start, tmp_path):
    np.save(tmp_path / "long.npy", np.ones((1000, 16, 16), np.float32))
    np.save(tmp_path / "short.npy", np.ones((8, 8), np.float32))
    runs = {}
    for name in ("live", "dead"):
        before = set(tmp_path.glob(".*/work/*"))
        runs[name] = start(*PHASE, "long.npy", "-o", f"{name}.zarr", cwd=tmp_path)
        wait_until(lambda: set(tmp_path.glob(".*/work/*")) - before, 120)  # noqa: B023
        runs[name].send_signal(signal.SIGSTOP)
    runs["dead"].kill()
    runs["dead"].wait()
    assert len(hidden(tmp_path)) == 2
    cli(*PHASE, "short.npy", "-o", "live.zarr", cwd=tmp_path, check=True)
    assert len(hidden(tmp_path)) == 1
    runs["live"].send_signal(signal.SIGCONT)
    assert runs["live"].wait(120) == 1
    assert "saved as live-1.zarr" in runs["live"].output()
    assert [len(Recording(tmp_path / name)) for name in ("live.zarr", "live-1.zarr")] == [1, 1000]
    assert not hidden(tmp_path)


@pytest.mark.parametrize("suffix", [".npz", ".tif"])
def test_many_sizes_need_few_open_files(suffix, tmp_path):
    (tmp_path / "in").mkdir()
    for n in range(100):
        np.save(tmp_path / f"in/{n}.npy", np.full((4, 4 + n), n / 100, np.float32))

    def few_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))

    cli(*PHASE, "in", "-o", f"o{suffix}", cwd=tmp_path, check=True, preexec_fn=few_files)
    if suffix == ".npz":
        with np.load(tmp_path / "o.npz") as saved:
            last = saved["wrapped_100"][0]
    else:
        last = tifffile.imread(tmp_path / "o.part100.tif")[0]
    np.testing.assert_allclose(last, np.full((4, 103), 0.99), atol=1e-6)


def test_odd_names_are_stored_and_never_reach_the_terminal_as_codes(tmp_path):
    np.save(tmp_path / f"{ODD}.npy", np.ones((8, 8), np.float32))
    (tmp_path / "keys.toml").write_text('denoise = "\\u001b[2J\\u009b"')
    options = f"{ODD}.npy", "--background", f"{ODD}.npy", "-o", f"{ODD}.zarr"
    runs = [
        cli(*PHASE, *options, cwd=tmp_path),
        cli(*PHASE, f"{ODD}.zarr", "-o", f"{ODD}.tif", cwd=tmp_path),
        cli(*PHASE, *options, cwd=tmp_path),
    ]
    assert [done.returncode for done in runs] == [0, 0, 1], [done.stderr for done in runs]
    assert all(SHOWN in done.stdout + done.stderr for done in runs)
    runs.append(cli(*PHASE[:2], options[0], "-o", "o.npz", "--config", "keys.toml", cwd=tmp_path))
    assert r"\x1b[2J\x9b" in runs[-1].stderr
    assert not any(set(done.stdout + done.stderr) & set("\x1b\x07\x9b") for done in runs)
    assert Recording(tmp_path / f"{ODD}.zarr").line(0).stream.startswith(r"caf\xe9")


def test_a_live_run_records_under_an_odd_name_and_spares_a_report_that_appeared(start, tmp_path):
    options = "--denoise", "none", "--lossless", "--record", f"{ODD}.zarr", "--report", "r.json"
    with Sender(ANY_PORT, lossless=True) as sender:
        run = start("run", "phase", "--from", sender.endpoint, *options, cwd=tmp_path)
        assert sender.wait_for_receiver(120)
        (tmp_path / "r.json").write_text("precious")
        sender.send(np.ones((8, 8), np.float32))
    assert (run.wait(60), (tmp_path / "r.json").read_text()) == (1, "precious")
    assert f"Recording to {SHOWN}" in run.output()
    assert json.loads((tmp_path / "r-1.json").read_text())["recordings"][0]["frames"] == 1
    assert len(list(Recording(tmp_path / f"{ODD}.zarr"))) == 1


def test_the_progress_bar_keeps_its_own_codes_on_a_terminal(tmp_path):
    np.save(tmp_path / "in.npy", np.ones((8, 8), np.float32))
    screen, terminal = os.openpty()
    command, environment = (
        [*COMMAND, *PHASE, "in.npy", "-o", "o.npz"],
        os.environ | {"TERM": "xterm"},
    )
    subprocess.run(command, cwd=tmp_path, stderr=terminal, env=environment, check=True, timeout=120)
    shown = os.read(screen, 1 << 16)
    for descriptor in (screen, terminal):
        os.close(descriptor)
    assert b"\x1b[" in shown
    assert rb"\x1b" not in shown


def test_more_arrays_than_temporary_files_all_arrive_in_each_part(tmp_path):
    (tmp_path / "mine.py").write_text(
        "def many(result):\n    return {f'a{n}': result['wrapped'] + n for n in range(20)}\n"
    )
    for name, side in (("small", 8), ("large", 9)):
        np.save(tmp_path / f"{name}.npy", np.full((side, side), side / 10))
    words = "small.npy", "large.npy", "--denoise", "none", "--stage", "mine.py:many", "-o", "a.npz"
    inline("process", "phase", *words, cwd=tmp_path, check=True)
    with np.load(tmp_path / "a.npz") as saved:
        for n in range(20):
            np.testing.assert_allclose(saved[f"a{n}"], np.full((1, 8, 8), n + 0.8), 1e-5)
            np.testing.assert_allclose(saved[f"a{n}_2"], np.full((1, 9, 9), n + 0.9), 1e-5)
