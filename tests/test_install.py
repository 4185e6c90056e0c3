import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from support import COMMAND, ROOT

from fringeline import Pipeline
from fringeline.engine.model import shipped_models


def test_the_wheel_holds_the_weights_and_runs_away_from_the_checkout(tmp_path):
    site = tmp_path / "site"
    install = "install", "--quiet", "--no-deps", "--no-build-isolation", "--target", site, ROOT
    subprocess.run([sys.executable, "-m", "pip", *install], check=True, capture_output=True)
    assert sorted(path.stem for path in site.rglob("*.onnx")) == shipped_models()
    program = (
        "import sys; sys.modules['torch'] = None; import fringeline.engine.select as s;"
        "from fringeline.engine.model import *; m = load_model('wpdnet-fast');"
        "print(WEIGHTS, s.open_engine(m).run(m.probe()[0]).shape)"
    )
    environment = os.environ | {"PYTHONPATH": str(site)}
    printed = subprocess.check_output(
        [sys.executable, "-c", program], cwd=tmp_path, env=environment
    )
    assert printed.decode().startswith(str(site))


@pytest.fixture
def locked_down(tmp_path):
    """Runs a command from a read-only install, with a read-only home and its own temp folder."""
    site, home, temp = (tmp_path / name for name in ("site", "home", "temp"))
    without_caches = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "fringeline", site / "fringeline", ignore=without_caches)
    home.mkdir()
    temp.mkdir()
    folders = [home, site, *(path for path in site.rglob("*") if path.is_dir())]
    for folder in folders:
        folder.chmod(0o555)
    # Root writes anywhere, unless it gives up that right.
    rights = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]
    prefix = rights if os.geteuid() == 0 else []
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("XDG_", "NUMBA_", "MPL"))}
    environment = kept | {"PYTHONPATH": str(site), "HOME": str(home), "TMPDIR": str(temp)}

    def run(*command):
        whole = [*prefix, *map(str, command)]
        return subprocess.run(whole, cwd=tmp_path, env=environment, capture_output=True, text=True)

    assert all(run("touch", folder / "new").returncode for folder in (home, site / "fringeline"))
    yield run
    for folder in folders:
        folder.chmod(0o755)
    assert list(temp.iterdir()) == []


def test_with_no_writable_cache_folder_the_results_are_the_same(locked_down, tmp_path, rng):
    np.save(tmp_path / "in.npy", phase := rng.normal(0, 0.3, (32, 32)))
    done = locked_down(*COMMAND, "process", "phase", "in.npy", "-o", "out.npz")
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("Set NUMBA_CACHE_DIR") == 1
    with np.load(tmp_path / "out.npz") as stored, Pipeline("phase") as pipeline:
        expected = pipeline(phase)["unwrapped"]
        np.testing.assert_array_equal(stored["unwrapped"].squeeze(), expected)


def test_with_no_writable_cache_folder_cameras_and_figures_work(locked_down):
    program = """
import io
from fringeline.acquire.cameras import KINDS, CameraSettings, open_camera
for kind in KINDS:
    with open_camera(kind, "demo", CameraSettings()) as frames:
        print(kind, next(frames)[0].ndim)
from matplotlib.figure import Figure
Figure().savefig(io.BytesIO())
"""
    done = locked_down(sys.executable, "-c", program)
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines() == ["micromanager 2", "basler 2", "genicam 2"]


@pytest.mark.parametrize(
    "trouble",
    [
        "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (64, 64))",  # as a full disk
        "import os, pwd; del os.environ['HOME']; pwd.getpwuid = {}.__getitem__;"
        "open('__pycache__', 'w').close();"
        "from fringeline.engine.plans import default_folder; assert default_folder() is None",
    ],
    ids=["full disk", "no home"],
)
def test_a_kernel_runs_and_caches_nothing_where_it_cannot_do_so_safely(trouble, tmp_path):
    program = f"{trouble}\nfrom fringeline.common.compiled import kernel\n"
    (tmp_path / "loop.py").write_text(program + "@kernel\ndef one(): return 1\nprint(one())")
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("XDG_", "NUMBA_"))}
    command = [sys.executable, "-B", "loop.py"]
    done = subprocess.run(command, cwd=tmp_path, env=kept, capture_output=True, text=True)
    assert done.stdout == "1\n", done.stderr
    assert "cannot be cached" in done.stderr
    assert list(tmp_path.rglob("*.nb[ic]")) == []
