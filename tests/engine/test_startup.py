"""GPU libraries that fail as they start, in real processes over a pretend libcuda.

Only the driver's first few calls are pretended. TensorRT is the real one, unless a test says so.
"""

import os
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest
from support import cli, wait_until

from fringeline.engine import isolated, nvidia
from fringeline.engine.base import Unavailable
from fringeline.engine.model import load_model, shipped_models
from fringeline.engine.select import open_engine

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("cc"), reason="the pretend driver needs Linux's cc"
)
DRIVER = """
#include <signal.h>
#include <string.h>
__attribute__((constructor)) void load(void) { if (!VERSION) raise(SIGBUS); }
int cuInit(int flags) { return INIT; }
int cuDeviceGet(int *device, int index) { *device = 0; return 0; }
int cuDeviceGetName(char *name, int size, int device) { strcpy(name, "Pretend"); return 0; }
int cuDeviceGetAttribute(int *value, int which, int device) { *value = 8; return 0; }
int cuDriverGetVersion(int *version) { *version = VERSION; return 0; }
"""
SEGFAULT = "import ctypes; ctypes.string_at(0)"
PYCUDA = "from unittest.mock import Mock; Error = OSError; init = Device = Stream = Mock()\n"
LEAN = "from tensorrt_lean import *; from tensorrt_lean import __version__"


@pytest.fixture
def machine(tmp_path):
    """Gives the environment of a machine with this driver, and these modules in place."""

    def set_up(init="0", version=13000, **modules):
        if init:
            flags = f"-DINIT={init}", f"-DVERSION={version}", "-shared", "-fPIC", "-xc", "-"
            command = ["cc", "-o", tmp_path / "libcuda.so.1", *flags]
            subprocess.run(command, input=DRIVER, text=True, check=True)
        site = tmp_path / "site"
        (site / "pycuda").mkdir(parents=True)
        (site / "pycuda" / "__init__.py").touch()
        # The real PyTorch takes seconds to say that it has no CUDA.
        modules = {"pycuda": PYCUDA, "torch": "raise ImportError('absent')"} | modules
        for name, text in modules.items():
            (site / ("pycuda/driver.py" if name == "pycuda" else f"{name}.py")).write_text(text)
        np.save(tmp_path / "in.npy", np.eye(32))
        return os.environ | {
            "LD_LIBRARY_PATH": str(tmp_path),
            "PYTHONPATH": os.pathsep.join([str(site), *sys.path]),
            "XDG_CACHE_HOME": str(tmp_path / "cache"),
        }

    return set_up


def processing(folder, backend):
    return "process", "phase", folder / "in.npy", "-o", folder / "out.npz", "--backend", backend


@pytest.mark.parametrize(
    ("faults", "reason"),
    [
        ({"init": "34"}, "the CUDA toolkit's stub"),
        ({"init": "raise(SIGSEGV)"}, "The NVIDIA driver crashed on starting (SIGSEGV)"),
        ({"version": 0}, "The NVIDIA driver crashed on starting (SIGBUS)"),
        ({"version": 12040}, "built for CUDA 13, and the driver runs CUDA 12"),
        # On this driver the real lean Runtime is made, and segfaults once it is freed.
        ({"version": 12040, "tensorrt": LEAN}, "TensorRT cannot start"),
        ({"pycuda": PYCUDA + f"def init(): {SEGFAULT}"}, "TensorRT crashed"),
        ({"pycuda": "raise AttributeError('_ARRAY_API not found')"}, "_ARRAY_API not found"),
        ({"cuda": "raise SystemExit(0)", "tensorrt": LEAN}, "(exit status 0)"),
        ({"torch": "import os; os.write(2, b'bad cuDNN'); os.abort()"}, "SIGABRT), after: bad cu"),
    ],
    ids=["stub", "driver", "loading", "wheel", "runtime", "pycuda", "numpy", "bindings", "torch"],
)
def test_auto_steps_down_to_the_cpu_and_says_why(faults, reason, machine, tmp_path):
    done = cli(*processing(tmp_path, "auto"), env=machine(**faults))
    assert done.returncode == 0, done.stderr
    assert "runs on cpu" in done.stderr
    assert reason in done.stderr, done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize("backend", ["tensorrt", "torch"])
def test_a_named_back_end_that_crashes_is_an_error(backend, machine, tmp_path):
    done = cli(*processing(tmp_path, backend), env=machine(**{backend: SEGFAULT}))
    assert done.returncode == 1
    assert "crashed on starting (SIGSEGV). See `fringeline doctor`" in done.stderr
    assert "Traceback" not in done.stderr


def test_training_steps_down_to_the_cpu_when_the_driver_crashes(machine, tmp_path):
    environment = machine("raise(SIGSEGV)")
    (tmp_path / "site/torch.py").unlink()
    program = (
        "import logging; logging.basicConfig(level='INFO');"
        "from fringeline.train.loop import default_device; print(default_device())"
    )
    done = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True)
    assert (done.stdout, b"crashed on starting" in done.stderr) == (b"cpu\n", True)


@pytest.mark.parametrize(("init", "crashes"), [("0", 3), (None, 1)], ids=["driver", "no driver"])
def test_the_doctor_reports_crashes_and_checks_the_rest(init, crashes, machine):
    environment = machine(init, tensorrt=SEGFAULT, torch=SEGFAULT) | {"CUDA_VISIBLE_DEVICES": ""}
    done = cli("doctor", env=environment)
    assert (done.returncode, "Traceback" in done.stderr) == (0, False)
    assert done.stdout.count("crashed on starting") == crashes
    assert done.stdout.count(" agrees ") == len(shipped_models())


def test_ctrl_c_ends_a_library_that_hangs(machine, start, tmp_path):
    note = tmp_path / "pid"
    hang = f"import os, time; print(os.getpid(), file=open({str(note)!r}, 'w')); time.sleep(60)"
    process = start(*processing(tmp_path, "auto"), env=machine(tensorrt=hang))
    child = psutil.Process(int(wait_until(lambda: note.exists() and note.read_text(), 60)))
    process.send_signal(signal.SIGINT)
    assert process.wait(10) == 130
    assert wait_until(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE)


def test_a_library_that_hangs_is_given_up(monkeypatch):
    monkeypatch.setattr(isolated, "_TIMEOUT_S", 0.2)
    with pytest.raises(Unavailable, match="did not start within"):
        isolated.call("A library", time.sleep, 60)


def test_a_build_that_never_calls_back_is_still_ended_by_ctrl_c():
    program = """
import hashlib, os, signal, threading
from fringeline.cli.interrupt import handle_interrupts
from fringeline.common.interrupts import deferred
handle_interrupts()
with deferred():
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    hashlib.pbkdf2_hmac("sha256", b"", b"", 2**30)  # minutes inside a library
"""
    assert subprocess.run([sys.executable, "-c", program], timeout=20).returncode == 130


@pytest.mark.parametrize("backend", ["auto", "torch"])
def test_with_no_driver_no_process_is_started(backend, monkeypatch):
    monkeypatch.setattr(nvidia, "_DRIVER", "libabsent.so")
    monkeypatch.setattr(isolated, "call", None)
    engine = open_engine(load_model("wpdnet-fast"), backend)
    assert engine.backend == {"auto": "cpu", "torch": "torch"}[backend]
