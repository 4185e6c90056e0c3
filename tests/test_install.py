import os
import subprocess
import sys

from support import ROOT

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
