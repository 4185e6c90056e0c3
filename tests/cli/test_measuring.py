"""Measuring in live runs."""

import csv

import numpy as np
import pytest
from scipy import ndimage
from support import cli, inline, wait_until

from fringeline import Pipeline, Receiver, Sender
from fringeline.acquire.stream.endpoints import ANY_PORT, free_endpoint
from fringeline.pipeline.mode import demos, simulated_frames
from fringeline.simulate import plate, vessels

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


def test_the_volume_demo_shows_its_vessels_from_above():
    mode, demo = demos()["volume"]
    *_, result = Pipeline(mode, **demo.settings, denoise="none").map(demo.frames())
    routes = vessels.routes(np.random.default_rng(0))
    blood = np.array([vessels.anatomy(k, routes)[1].any(0) for k in range(vessels.SLICES)])
    beside = ~ndimage.binary_dilation(blood, iterations=2)
    assert np.nanmean(result["enface_flow"][blood]) > 4 * np.nanmean(result["enface_flow"][beside])


def test_a_missing_file_leaves_a_gap_in_its_volume(tmp_path):
    (folder := tmp_path / "in").mkdir()
    for number, scan in enumerate(simulated_frames("oct", (64, 64), 5)):
        np.save(folder / f"b{number}.npy", scan)
    (folder / "b2.npy").unlink()
    inline("process", "oct", folder, "--bscans-per-volume", 5, "-o", tmp_path / "a.npz", check=True)
    with np.load(tmp_path / "a.npz") as out:
        assert np.isnan(out["enface"][0]).all(1).tolist() == [False, False, True, False, False]
