"""Write a trained network as a model file."""

import copy
import logging
import warnings
from dataclasses import asdict
from pathlib import Path
from typing import Any

import onnx
import torch

from fringeline.common.atomic import saving
from fringeline.common.text import storable
from fringeline.engine.model import FORMAT, METADATA_KEY, Card, pack
from fringeline.networks import fold_batch_norm
from fringeline.train.task import Task

OPSET = 18  # TensorRT reads 9 to 25


def export(task: Task, path: Path, record: dict[str, Any]) -> None:
    network: Any = copy.deepcopy(task.network).eval()
    if getattr(network.config, "batch_norm", False):
        fold_batch_norm(network)
    config = asdict(network.config)
    probe = task.probe().half()
    with torch.no_grad():
        expected = network(probe.float())
    graph = _to_onnx(network, probe.float())
    card = Card(
        format=FORMAT if "form" in config else 1,  # the oldest that can describe it
        family=task.family,
        config=config,
        channels=probe.shape[1],
        outputs=expected.shape[1],
        multiple=network.multiple,
        tolerance=task.tolerance,
        probe_input=pack(probe.numpy()),
        probe_output=pack(expected.numpy()),
        record=storable(record),
    )
    onnx.helper.set_model_props(graph, {METADATA_KEY: card.model_dump_json()})
    with saving(path) as partial:
        partial.write_bytes(graph.SerializeToString())


def _to_onnx(network: Any, example: torch.Tensor) -> onnx.ModelProto:
    sides = {axis: network.multiple * torch.export.Dim(f"cells{axis}") for axis in (2, 3)}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):  # the exporter's own deprecations
        program = torch.onnx.export(
            network,
            (example,),
            input_names=["input"],
            output_names=["output"],
            dynamic_shapes=(sides,),
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    graph = model.graph
    # The exporter notes its stack traces, which hold paths of the machine that trained.
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        part.ClearField("metadata_props")
    graph.ClearField("value_info")
    return model
