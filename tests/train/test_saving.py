"""Training replaces nothing that appeared while it ran."""

import os
from dataclasses import replace

import pytest
import torch

from fringeline.common.atomic import NameTaken
from fringeline.engine.model import load_model
from fringeline.networks.wpdnet import PRESETS
from fringeline.train import checkpoint, export, session
from fringeline.train.loop import Budget
from fringeline.train.phase_recipes import BROAD
from fringeline.train.told_task import ToldTask


def test_a_model_and_a_checkpoint_that_appeared_meanwhile_are_kept(tmp_path, monkeypatch):
    shipped = load_model("wpdnet-fast").graph()
    monkeypatch.setattr(export, "_to_onnx", lambda network, example: shipped)  # it takes seconds
    output = tmp_path / os.fsdecode(b"caf\xe9.onnx")
    others = output, output.with_suffix(".checkpoint")

    def quick_task():
        task = ToldTask(PRESETS["wpdnet-fast"], replace(BROAD, batches=((2, 32),), test_frames=2))
        task.scores = dict
        return task

    def appear(progress, history):
        if history.step == 1:
            for path in others:
                path.write_text("precious")

    with pytest.raises(NameTaken):
        session.train_model(quick_task, output, Budget(2, None), 0, output.name, report=appear)
    assert [path.read_text() for path in others] == ["precious"] * 2
    kept = output.with_stem(f"{output.stem}-1")
    assert load_model(kept).card.record["command"] == r"caf\xe9.onnx"
    assert kept.with_suffix(".curves.png").exists()


def test_a_checkpoint_whose_name_is_not_utf_8_is_restored(tmp_path):
    path, module = tmp_path / os.fsdecode(b"caf\xe9.checkpoint"), torch.nn.Linear(1, 1)
    for step in (1, 2):
        checkpoint.save(path, checkpoint.History(path.name, step), module, {}, [])
    assert checkpoint.restore(path, path.name, module, [])[0].step == 2
    checkpoint.discard(path, path.name)
    assert not path.exists()
