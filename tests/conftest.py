import faulthandler
import os
import shutil
import subprocess
import tempfile
from contextlib import ExitStack

import numpy as np
import pytest
from _pytest.faulthandler import fault_handler_stderr_fd_key
from driving import DrivenRun
from hypothesis import HealthCheck, settings
from support import COMMAND

from fringeline import Pipeline
from fringeline.engine.base import Unavailable
from fringeline.engine.nvidia import find_gpu

# PyTorch's threads spin while they wait for each other, which takes minutes if a core is busy.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        try:
            find_gpu()
        except Unavailable as error:
            pytest.skip(str(error))


def watch_for_a_hang(config, stderr):
    if (limit_s := float(config.getini("faulthandler_timeout"))) and not config.option.usepdb:
        faulthandler.dump_traceback_later(limit_s, file=stderr, exit=True)


@pytest.hookimpl(trylast=True)
def pytest_exception_interact(node):
    """pytest lifts its time limit at a failure, which is when a teardown is likeliest to hang."""
    if isinstance(node, pytest.Item):
        watch_for_a_hang(node.config, node.config.stash[fault_handler_stderr_fd_key])


@pytest.hookimpl(trylast=True)
def pytest_unconfigure(config):
    """A thread that a test has left behind could keep Python from exiting."""
    watch_for_a_hang(config, 2)


def encodable(value):
    if isinstance(value, dict):
        return {key: encodable(each) for key, each in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(encodable, value))
    return value.encode(errors="backslashreplace").decode() if isinstance(value, str) else value


@pytest.hookimpl(wrapper=True)
def pytest_report_to_serializable():
    """A worker can pass on only UTF-8, and some tests log file names that are not."""
    return encodable((yield))


@pytest.fixture(autouse=True)
def own_layouts(tmp_path_factory, monkeypatch):
    """The viewer must neither find nor replace the layouts of whoever runs the tests."""
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config")))


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.fixture
def start():
    """Starts `fringeline` commands, and kills whatever is left of them."""
    started = []

    def launch(*arguments, **keywords):
        log = tempfile.TemporaryFile("w+")  # noqa: SIM115
        command = [*COMMAND, *map(str, arguments)]
        process = subprocess.Popen(command, stdout=log, stderr=log, **keywords)
        process.output = lambda: os.pread(log.fileno(), 1 << 20, 0).decode()
        started.append((process, log))
        return process

    yield launch
    for process, log in started:
        process.kill()
        process.wait()
        log.close()


@pytest.fixture
def driven(tmp_path):
    """Makes live runs that a test drives itself."""
    with ExitStack() as stack:
        yield lambda mode="holo", **settings: DrivenRun(stack, Pipeline(mode, **settings), tmp_path)


@pytest.fixture(scope="session")
def display():
    """A real X server with no screen."""
    if not shutil.which("Xvfb"):
        pytest.skip("Xvfb is not installed")
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "1920x1080x24", "-nolisten", "tcp"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        yield f":{int(server.stdout.readline())}"
        server.terminate()
