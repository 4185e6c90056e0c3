import numpy as np
import pytest
from support import real_frame

from fringeline.preprocess.oct.stripes import remove_stripes
from fringeline.simulate import tissue
from fringeline.simulate.bscans import bscan
from fringeline.simulate.oct_scores import DEVICES, line_strength, psnr, surface_contrast

DEVICE, SHAPE = DEVICES["retina, fine grain"], (400, 512)


@pytest.mark.parametrize("name", ["thin_rel_001", "thin_rel_003", "boundary_suc_001"])
@pytest.mark.parametrize("columns", [np.s_[:], np.s_[1000:1512]])
def test_real_lines_fall_and_the_phantoms_surface_stays(name, columns):
    scan = real_frame(f"oct/phantom/{name}.png")[:, columns].astype(np.float32)
    cleaned = remove_stripes(scan)[0]
    row = scan.mean(1).argmax()
    assert line_strength(scan[:420]) > 5 * line_strength(cleaned[:420])
    assert 0.9 < surface_contrast(cleaned, row) / surface_contrast(scan, row) < 1.15


@pytest.mark.parametrize("device", DEVICES.values())
@pytest.mark.parametrize("flat", [False, True])
def test_a_still_retina_does_not_fade(device, flat, rng):
    power_db, stack = tissue.retina(rng, SHAPE, flat), None
    for _ in range(12):
        scan, truth = bscan(rng, power_db, device)
        cleaned, stack = remove_stripes(scan, stack)
        assert psnr(cleaned, truth) > psnr(scan, truth) - 0.02
    assert stack.blocks.size <= 16 * SHAPE[0]


@pytest.mark.parametrize("with_sample", [False, True])
def test_a_coverslip_is_kept(with_sample, rng):
    power_db = tissue.retina(rng, SHAPE) if with_sample else np.full(SHAPE, -30, np.float32)
    power_db[50:52] = 30
    scan = bscan(rng, power_db, DEVICE)[0]
    assert remove_stripes(scan)[0][50:52].mean() == pytest.approx(scan[50:52].mean(), abs=1)


def test_vertical_stripes_go_and_shadows_stay(rng):
    scan = bscan(rng, tissue.retina(rng, SHAPE), DEVICE)[0]
    scan[150:, 300:303] -= 25
    striped = scan.copy()
    striped[:, [100, 101, 400]] += 25
    assert np.abs((remove_stripes(striped)[0] - scan).mean(0)).max() < 6


def test_stacking_finds_a_line_that_stays_while_flat_tissue_moves(rng):
    power_db, stack, left = tissue.retina(rng, SHAPE, flat=True), None, []
    for shift in range(0, 60, 5):
        scan = bscan(rng, np.roll(power_db, shift, 0), DEVICE)[0]
        striped = scan + 40 * (np.arange(SHAPE[0]) == 205)[:, None].astype(np.float32)
        cleaned, stack = remove_stripes(striped, stack)
        left.append((cleaned - scan)[205].mean())
    assert left[0] == pytest.approx(40, abs=1)
    assert np.median(left[-6:]) < 10


def test_a_blocked_frame_settles_which_lines_are_real(rng):
    stray, real = np.full(SHAPE, -30, np.float32), np.full(SHAPE, -30, np.float32)
    stray[60] = real[60] = real[90] = 8
    scan = bscan(rng, real, DEVICE)[0]
    cleaned = remove_stripes(scan, blocked=bscan(rng, stray, DEVICE)[0])[0]
    assert cleaned[60].mean() == pytest.approx(scan[200:].mean(), abs=6)
    assert cleaned[90].mean() == pytest.approx(scan[90].mean(), abs=3)


def test_a_black_border_neither_hides_the_lines_nor_gains_any():
    scan = np.pad(real_frame("oct/skin/thumb_relaxed_276.png")[30:], ((0, 130), (0, 0))).astype(
        "f4"
    )
    cleaned = remove_stripes(scan)[0]
    assert line_strength(scan[:380]) > 5 * line_strength(cleaned[:380])
    assert np.abs(cleaned[-130:].mean(1)).max() < 0.5
