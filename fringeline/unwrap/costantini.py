"""Costantini unwrapping: the cheapest cuts that cancel all residues (IEEE TGRS 36, 813, 1998)."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fringeline.common.angles import wrap
from fringeline.common.arrays import Float
from fringeline.common.errors import FringelineError
from fringeline.unwrap.jumps import Jumps, checked_phase, find_jumps, find_residues, integrate
from fringeline.unwrap.quality import join_weights, roughness

MOST_PIXELS = 2048 * 2048  # the network takes about 0.6 kB a pixel


def unwrap_costantini(
    wrapped: ArrayLike, mask: ArrayLike | None = None, joins: Float | None = None
) -> Float:
    """Unwrap a 2-D phase along the cheapest cuts, found by minimum-cost flow [1]_.

    A phase without residues is simply integrated. Otherwise the flow network takes about 0.6 kB
    a pixel.

    Parameters
    ----------
    wrapped : (rows, columns) array_like
        The real phase in radians, usually in [-pi, pi]. Pixels that are NaN, infinite or masked
        in a masked array are left out.
    mask : (rows, columns) array_like of bool, optional
        True at further pixels to leave out.
    joins : (2, rows, columns) array, optional
        The field's `join_strengths`, which lead the cuts through the dips in its amplitude.

    Returns
    -------
    unwrapped : (rows, columns) float32 array
        The phase in radians, which differs from `wrapped` by whole turns, and is NaN at pixels
        left out. Each island is unwrapped on its own, so its level is open by whole turns.

    Raises
    ------
    FringelineError
        If `wrapped` is empty, not 2-D, not real or has finite values beyond +-10,000, or if
        `mask` or `joins` has another shape.
        Also if the phase has more than 2048 x 2048 pixels, or the solver finds no optimal flow.

    References
    ----------
    .. [1] Costantini, IEEE TGRS 36, 813 (1998).

    Examples
    --------
    >>> import numpy as np
    >>> from fringeline.unwrap import unwrap_costantini
    >>> ramp = np.add.outer(0.5 * np.arange(8), 2.0 * np.arange(8))
    >>> wrapped = np.angle(np.exp(1j * ramp))
    >>> unwrapped = unwrap_costantini(wrapped)
    >>> np.allclose(unwrapped - unwrapped[0, 0], ramp, atol=1e-5)
    True
    """
    phase = checked_phase(wrapped, mask, joins)
    if phase.size > MOST_PIXELS:
        raise FringelineError(
            f"Costantini takes up to {MOST_PIXELS:,} pixels, not {phase.shape}. Use herraez."
        )
    jumps = find_jumps(phase)
    charge = find_residues(jumps)
    if charge.any():
        jumps += cheapest_cuts(charge, *cut_costs(phase, joins))
    return integrate(phase, jumps)


def cut_costs(
    phase: Float, joins: Float | None = None
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the costs of one turn more and of one turn less on each edge, laid out like jumps.

    A cut is cheap where the phase is rough, and in the direction in which the step was already
    close to half a turn the other way. Beside a missing pixel or at a weak join it is all but free.
    """
    rough = roughness(phase)
    steps = np.stack([wrap(np.roll(phase, -1, axis) - phase) for axis in (1, 0)])
    weight = 1000 / (1 + np.stack([np.roll(rough, -1, axis) + rough for axis in (1, 0)]) / 40)
    if joins is not None:
        weight *= join_weights(joins)
    more, less = (
        1 + np.nan_to_num(weight * (np.pi + sign * steps)).clip(min=0) for sign in (1, -1)
    )
    return more.astype(np.int64), less.astype(np.int64)


def cheapest_cuts(charge: Jumps, more: NDArray[np.int64], less: NDArray[np.int64]) -> Jumps:
    """Return the cheapest changes to the jumps that cancel every residue.

    In the flow network, each 2x2 loop is a node that supplies its charge, and one more node
    stands for all that lies outside.
    """
    from ortools.graph.python import min_cost_flow  # slow to load, and seldom needed

    rows, columns = charge.shape
    outside = (rows - 1) * (columns - 1)
    nodes = np.pad(
        np.arange(outside, dtype=np.int32).reshape(rows - 1, -1), 1, constant_values=outside
    )
    inside = np.ones(more.shape, bool)
    inside[0, :, -1] = inside[1, -1] = False
    # One turn more moves a charge down across a row's edge, and left across a column's.
    tails = np.concatenate([nodes[:-1, 1:-1].ravel(), nodes[1:-1, 1:].ravel()])
    heads = np.concatenate([nodes[1:, 1:-1].ravel(), nodes[1:-1, :-1].ravel()])
    supplies = np.append(charge[:-1, :-1], -charge.sum()).astype(np.int64)
    network = min_cost_flow.SimpleMinCostFlow()
    arcs = network.add_arcs_with_capacity_and_unit_cost(
        np.concatenate([tails, heads]),
        np.concatenate([heads, tails]),
        np.full(2 * tails.size, min(np.abs(supplies).sum(), 10_000)),
        np.concatenate([more[inside], less[inside]]),
    )
    network.set_nodes_supplies(np.arange(outside + 1, dtype=np.int32), supplies)
    if (status := network.solve()) != network.OPTIMAL:
        raise FringelineError(f"The minimum-cost flow ended as {status.name}. Use herraez.")
    cuts = np.zeros(more.shape, np.int16)
    cuts[inside] = np.subtract(*np.split(network.flows(arcs), 2))
    return cuts
