import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ortools.graph.python.min_cost_flow import SimpleMinCostFlow
from scipy.optimize import linprog
from support import real_frame, wrong_pixels

from fringeline import FringelineError, Pipeline
from fringeline.common.angles import wrap
from fringeline.simulate import noise, surfaces
from fringeline.unwrap import unwrap_auto, unwrap_costantini, unwrap_herraez
from fringeline.unwrap.costantini import cost_edges, cut_costantini
from fringeline.unwrap.jumps import Loops
from fringeline.unwrap.quality import price_edges


def cut_costs(phase, joins=None):
    costs = np.zeros((2, 2, *phase.shape), np.int16)
    price_edges(cost_edges, phase, joins, costs, np.ones(len(phase), bool))
    return costs.astype(np.int64)


def least_cost(charges, more, less):
    """By OR-tools. Each 2x2 loop is a node, and one more stands for all that lies outside."""
    outside = charges[:-1, :-1].size
    nodes = np.pad(np.arange(outside).reshape(len(charges) - 1, -1), 1, constant_values=outside)
    # One turn more moves a charge down across a row's edge, and left across a column's.
    tails = np.append(nodes[:-1, 1:-1], nodes[1:-1, 1:])
    heads = np.append(nodes[1:, 1:-1], nodes[1:-1, :-1])
    network = SimpleMinCostFlow()
    for start, end, cost in ((tails, heads, more), (heads, tails, less)):
        costs = np.append(cost[0, :, :-1], cost[1, :-1])
        network.add_arcs_with_capacity_and_unit_cost(start, end, np.full(start.size, 9999), costs)
    network.set_nodes_supplies(np.arange(outside + 1), np.append(charges[:-1, :-1], -charges.sum()))
    assert network.solve() == network.OPTIMAL
    return network.optimal_cost()


def assert_least_cost(phase, joins=None):
    before, after, (more, less) = Loops.of(phase), Loops.of(phase), cut_costs(phase, joins)
    assert cut_costantini(phase, after, joins, 2**62)
    across, down = after.jumps
    assert not (np.diff(down[:-1], axis=1) - np.diff(across[:, :-1], axis=0)).any()
    cuts = after.jumps - before.jumps
    cost = (more * cuts.clip(min=0) - less * cuts.clip(max=0)).sum()
    assert cost == least_cost(before.charges, more, less)


@given(
    shape=st.tuples(st.integers(2, 30), st.integers(2, 30)),
    sigma=st.floats(0, 3),
    vortices=st.integers(0, 8),
    holes=st.sampled_from([0, 0.05, 0.4]),
    guided=st.booleans(),
    seed=st.integers(0),
)
def test_total_cost_equals_that_of_or_tools(shape, sigma, vortices, holes, guided, seed):
    rng, (y, x) = np.random.default_rng(seed), np.indices(shape)
    truth = np.zeros(shape)
    for row, column in rng.random((vortices, 2)) * shape:
        truth += rng.integers(-3, 4) * np.arctan2(y - row, x - column)
    phase = noise.gaussian(rng, truth.astype("f4"), sigma)
    phase[rng.random(shape) < holes] = np.nan
    assert_least_cost(phase, rng.uniform(-0.2, 1, (2, *shape)).astype("f4") if guided else None)


@pytest.mark.parametrize("kind", ["far pair", "fault", "ring", "noise"])
def test_long_searches_end_at_the_least_cost_too(kind, rng):
    y, x = np.indices((160, 120)) - np.reshape([79.5, 59.5], (2, 1, 1))
    ring = np.where(np.abs(np.hypot(y, x) - 35) < 20, rng.normal(x / 2, 0.8), np.nan)
    phases = {
        "far pair": np.arctan2(y - 30, x) - np.arctan2(y + 30, x),
        "fault": np.where(x > 0, 0.3 * y, 0),
        "ring": ring[::3, ::3],  # the oracle is slow in masks
        "noise": rng.uniform(-np.pi, np.pi, y.shape),
    }
    assert_least_cost(wrap(phases[kind]))


def test_auto_is_costantini_where_that_is_quick_and_else_herraez(rng):
    y, x = np.indices((300, 300)) - 149.5
    noisy, pure = (noise.gaussian(rng, (0.1 * x).astype("f4"), sigma) for sigma in (1.0, 9))
    fault = wrap(np.where(x > 0, 0.5 * y, 0) + rng.normal(0, 0.1, y.shape))  # few, long searches
    for phase, quick in ((noisy, True), (pure, False), (fault, False)):
        same = [
            np.array_equal(unwrap_auto(phase), f(phase))
            for f in (unwrap_costantini, unwrap_herraez)
        ]
        assert same == [quick, not quick]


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
