"""Measuring in live runs."""

import csv

import numpy as np
import pytest
from support import cli, wait_until

from fringeline import Receiver, Sender
from fringeline.acquire.stream.endpoints import ANY_PORT, free_endpoint
from fringeline.pipeline.mode import simulated_frames
from fringeline.simulate import plate

BOX = {"a": {"box": [2, 2, 8, 8]}}


def test_a_peer_sets_regions_and_alarms_but_names_no_file(driven, tmp_path):
    run = driven("phase", denoise="none")
    np.save(mask := tmp_path / "mask.npy", np.ones((16, 16)))
    for table in ({"mask": str(mask)}, {"regions": {"a": {"mask": str(mask)}}}):
        assert "cannot name a file" in run.ask("configure", **table)
    alarms = {"high": {"number": "a.mean_nm", "above": 50}}
    assert "no number 'a.mean_nm'" in run.ask("configure", regions=BOX, alarms=alarms)
    assert not run.ask("configure", regions=BOX, alarms=alarms, wavelength_nm=628)
    run.feed(np.full((16, 16), level, "f4") for level in (0.4, 0.6, 0.7, 0.3))
    assert run.report()["flags"] == {"alarm": 2}


def test_a_subscriber_gets_numbers_and_alarms_however_large_the_mask(start, tmp_path, rng):
    np.save(tmp_path / "mask.npy", rng.random((1600, 1600)) < 0.5)
    alarms = '{"high": {"number": "a.mean_rad", "above": 0.5}}'
    (tmp_path / "c.toml").write_text(f"alarms = '{alarms}'\nregions.a.mask = 'mask.npy'\n")
    options = "--denoise", "none", "--config", tmp_path / "c.toml", "--publish", free_endpoint()
    with Sender(ANY_PORT) as sender, Receiver(options[-1]) as results:
        start("run", "phase", "--from", sender.endpoint, *options)
        frame = np.ones((1600, 1600), "f4")
        result = wait_until(lambda: sender.send(frame) or results.receive(0.5), 100)
    assert (result.numbers["a.mean_rad"], result.info["alarms"]) == (pytest.approx(1), ("high",))


def test_bursts_of_steps_lose_no_frame_of_their_set(start):
    frames, endpoint, seen = simulated_frames("steps", (128, 128), 4), free_endpoint(), []
    with Sender(ANY_PORT) as sender, Receiver(endpoint) as results:
        start("run", "steps", "--from", sender.endpoint, "--publish", endpoint)

        def burst(timeout_s):
            for frame in frames:
                sender.send(frame)
            return results.receive(timeout_s)

        wait_until(lambda: burst(1), 200)
        while results.receive(0.5):
            pass
        seen = [burst(30) for _ in range(5)]
    assert np.diff([result.stamp.sequence for result in seen]).tolist() == [4] * 4
    assert len({result.info["sets_dropped"] for result in seen}) == 1


def test_the_deformation_demo_logs_its_plates_sag(tmp_path):
    done = cli("demo", "deformation", "--headless", "--frames", 30, "--log", tmp_path / "a.csv")
    assert done.returncode == 0, done.stderr
    with (tmp_path / "a.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    sag = plate.load(96)[[int(row["sequence"]) % 96 for row in rows]]
    assert [float(row["centre.mean_nm"]) for row in rows] == pytest.approx(sag - sag[0], abs=8)
