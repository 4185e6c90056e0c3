import signal
import subprocess
import sys

import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster
from support import COMMAND, bump, cli, inline, wait_until

from fringeline.simulate.holograms import hologram

SHAPE, LOCAL = (256, 256), "127.0.0.1"


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    """A drifting phase, a blocked beam and a moved carrier; and what one process makes of them."""
    folder = tmp_path_factory.mktemp("archive")
    frames = [
        hologram(bump(SHAPE, n / 20) + 0.8 * n, (0.24, 0.29) if n < 90 else (0.29, -0.24))
        for n in range(160)
    ]
    frames[40] *= 0
    np.save(folder / "in.npy", frames)
    inline(
        "process", "holo", "in.npy", "-o", "one.npz", "--reference", "first", cwd=folder, check=True
    )
    return folder


def assert_as_one_process(archive, name):
    with np.load(archive / "one.npz") as one, np.load(archive / name) as many:
        assert sorted(one) == sorted(many)
        for key in set(one) - {"metadata"}:
            np.testing.assert_array_equal(many[key], one[key])
    assert not (archive / f".{name}.resume").exists()


@pytest.mark.filterwarnings("ignore")
def test_a_cluster_finishes_after_one_of_two_workers_is_killed(archive, start):
    addresses = dict.fromkeys(("dashboard_address", "worker_dashboard_address"), f"{LOCAL}:0")
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host=LOCAL, **addresses) as cluster,
        Client(cluster) as client,
    ):
        options = "--reference", "first", "--scheduler", cluster.scheduler_address
        process = start("process", "holo", "in.npy", "-o", "two.npz", *options, cwd=archive)
        busy = wait_until(
            lambda: [worker for worker, tasks in client.processing().items() if tasks], 120
        )
        nanny = next(n for n in cluster.workers.values() if n.worker_address == busy[0])
        psutil.Process(nanny.pid).kill()
        assert process.wait(200) == 0, process.output()
    assert_as_one_process(archive, "two.npz")


def test_an_interrupted_run_leaves_no_process_and_resumes(archive, start):
    arguments = (
        "process",
        "holo",
        "in.npy",
        "-o",
        "again.npz",
        "--reference",
        "first",
        "--workers",
        1,
    )
    process = start(*arguments, cwd=archive)
    wait_until(lambda: list(archive.glob(".again.npz.resume/[0-9a-f]*.npz")), 200)
    process.send_signal(signal.SIGSTOP)  # or it might finish while its children are listed
    children = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(signal.SIGINT)
    process.send_signal(signal.SIGCONT)
    assert process.wait(10) == 130
    wait_until(lambda: all(not c.is_running() or c.status() == "zombie" for c in children), 10)
    assert not (archive / "again.npz").exists()
    done = cli(*arguments, cwd=archive)
    assert "Resuming" in done.stderr
    assert_as_one_process(archive, "again.npz")


def test_a_stack_larger_than_the_memory_used_goes_through(tmp_path):
    with (tmp_path / "in.raw").open("wb") as file:
        file.truncate(80 * 1024 * 1024 * 8)  # 670 MB of blank holograms, taking no disk
    options = "--shape", "1024", "1024", "--dtype", "float64", "--denoise", "none"
    command = [*COMMAND, "process", "holo", "in.raw", "-o", "out.npz", *options]
    program = (
        f"import resource as r, subprocess as s; s.run({command}, check=True);"
        "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
    )
    peak_kb = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path).split()[-1]
    assert int(peak_kb) < 400_000
    with np.load(tmp_path / "out.npz") as saved:
        assert len(saved["confidence"]) == 80
