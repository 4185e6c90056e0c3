import subprocess
import sys

import numpy as np
import pytest
from support import rms

from fringeline import FringelineError
from fringeline.engine import cpu
from fringeline.engine.base import PerShape, probe_error
from fringeline.engine.model import load_model, shipped_models
from fringeline.engine.pytorch import TorchEngine
from fringeline.engine.tiles import run_tiled


@pytest.mark.parametrize("name", shipped_models())
def test_openvino_agrees_with_pytorch_at_other_sizes_than_the_export(name, rng):
    model = load_model(name)
    engine, reference = cpu.CpuEngine(model, "fp32"), TorchEngine(model)
    assert probe_error(reference, model) < model.card.tolerance / 100
    for cells in ((1, 1), (5, 3)):
        sides = [model.card.multiple * n + 16 * (model.card.multiple == 1) for n in cells]
        batch = rng.uniform(0, 0.5, (1, model.card.channels, *sides)).astype(np.float32)
        assert rms(engine.run(batch) - reference.run(batch)) < model.card.tolerance / 100


@pytest.mark.parametrize("name", shipped_models())
def test_shipped_models_have_a_full_record_and_no_local_paths(name):
    model = load_model(name)
    assert model.card.record["command"].startswith(f"fringeline train {name} ")
    assert {"seed", "data", "training_minutes", "hardware", "scores"} <= model.card.record.keys()
    assert b"site-packages" not in model.data


@pytest.mark.parametrize(("error", "precision"), [(0.001, "bf16"), (0.5, "fp32")])
def test_bf16_is_kept_only_if_the_result_holds(error, precision, monkeypatch):
    monkeypatch.setattr(cpu, "has_bf16", lambda: True)
    monkeypatch.setattr(cpu, "probe_error", lambda engine, model: error)
    assert cpu.CpuEngine(load_model("wpdnet-fast")).precision == precision


def test_running_loads_neither_torch_nor_the_graphs_nor_a_usage_reporter():
    program = (
        "import sys, numpy, fringeline; fringeline.Pipeline('phase', backend='cpu')(numpy.eye(9));"
        "print([m for m in sys.modules if 'telemetry' in m or 'engine.graphs' in m"
        " or m in ('torch', 'PySide6')])"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"


def test_each_shape_is_built_once_and_old_ones_are_released():
    built, released = [], []
    plans = PerShape(lambda shape: built.append(shape) or shape, released.append)
    for side in (1, 2, 1, 3, 4, 1):
        assert plans[(side,)] == (side,)
    assert (built, released) == ([(1,), (2,), (3,), (4,)], [(2,)])


@pytest.mark.parametrize("shape", [(1024, 2544), (16, 8192), (4096, 128), (656, 656)])
def test_tiles_are_equal_bounded_and_cover_the_frame(shape, rng):
    class Neighbours:
        shapes = frozenset()

        def run(self, batch):
            self.shapes |= {batch.shape[2:]}
            return batch + np.roll(batch, (5, 30), (2, 3))

    planes, engine = rng.random((2, *shape), np.float32), Neighbours()
    tiled = run_tiled(engine.run, planes, 16, 300 * 300)
    (tile,) = engine.shapes
    assert tile[0] % 16 == tile[1] % 16 == 0
    assert tile[0] * tile[1] <= 330 * 330
    np.testing.assert_array_equal(tiled[:, 5:, 30:], engine.run(planes[None])[0, :, 5:, 30:])


def test_a_model_that_points_at_other_files_is_refused(tmp_path):
    graph = load_model("wpdnet-fast").graph()
    graph.graph.initializer[3].external_data.add(key="location", value="elsewhere.bin")
    (tmp_path / "m.onnx").write_bytes(graph.SerializeToString())
    with pytest.raises(FringelineError, match="refers to other files"):
        load_model(tmp_path / "m.onnx")


@pytest.mark.parametrize("precision", [None, "fp32"])
@pytest.mark.parametrize("name", ["wpdnet-fast", "fen2n-fast"])
def test_an_output_outlasts_the_next_run(name, precision):
    model = load_model(name)
    engine, (given, _) = cpu.CpuEngine(model, precision), model.probe()
    kept = (first := engine.run(given)).copy()
    assert not np.array_equal(engine.run(given / 2), kept)
    np.testing.assert_array_equal(first, kept)
