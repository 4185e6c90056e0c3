import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog
from support import real_frame, wrong_pixels

from fringeline import FringelineError, Pipeline
from fringeline.simulate import noise, surfaces
from fringeline.unwrap import unwrap_costantini, unwrap_herraez
from fringeline.unwrap.costantini import cut_costs


@given(st.integers(2, 8), st.integers(2, 8), st.integers(0))
def test_total_cost_equals_that_of_a_linear_programme_over_the_pixels(rows, columns, seed):
    """The programme knows nothing of residues or flows: its unknowns are each pixel's turns."""
    phase = np.random.default_rng(seed).uniform(-np.pi, np.pi, (rows, columns)).astype("f4")
    more, less = (
        np.concatenate([c[0, :, :-1].ravel(), c[1, :-1].ravel()]) for c in cut_costs(phase)
    )
    pixels = np.eye(phase.size).reshape(rows, columns, -1)
    difference = np.concatenate([np.diff(pixels, axis=a).reshape(-1, phase.size) for a in (1, 0)])

    def cuts(surface):
        return np.rint(difference @ surface.ravel() / (2 * np.pi))

    slack = np.eye(len(difference))
    best = linprog(
        np.concatenate([np.zeros(phase.size), more, less]),
        A_eq=np.hstack([difference, -slack, slack]),
        b_eq=-cuts(phase),
        bounds=[(None, None)] * phase.size + [(0, None)] * (2 * len(slack)),
    )
    made = cuts(unwrap_costantini(phase))
    assert more @ made.clip(min=0) - less @ made.clip(max=0) == pytest.approx(best.fun, abs=1e-3)


def test_it_beats_herraez_in_heavy_noise(rng):
    truth = surfaces.curved(rng)
    phase = noise.gaussian(rng, truth, 1.05)
    assert wrong_pixels(unwrap_costantini(phase), truth) < wrong_pixels(
        unwrap_herraez(phase), truth
    )


def test_a_frame_past_its_limit_is_refused():
    with pytest.raises(FringelineError, match="Use herraez"):
        unwrap_costantini(np.zeros((2049, 2048), np.float32))


@pytest.mark.parametrize("name", ["sample_stripes1", "sample_fault_stripes1"])
def test_real_shearography_has_no_false_plateaus(name):
    unwrapped = Pipeline("phase")(real_frame(f"phase/{name}.png"))["unwrapped"][40:-10, 10:-10]
    cut = sum(np.count_nonzero(np.abs(np.diff(unwrapped, axis=a)) > np.pi) for a in (0, 1))
    assert cut < 300  # a plateau 100 px across would need that many alone
