"""Tell fixed-pattern stripes from the sample in a B-scan (depth x A-scan), and take them out.

A flat sample looks much like a stripe, so nothing is removed without evidence:

- Above the sample there is only air, and every narrow line there is a stripe, unless it is as
  bright as a real surface.
- Inside the sample a line must cross the whole width, have the same signal above as beneath, and
  stay straight or still while the tissue around it does not.
- A vertical stripe must run through the air as well as through the tissue; a shadow does not.

The work is done on the means of blocks of A-scans.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from fringeline.common.arrays import Float, Mask
from fringeline.common.compiled import kernel
from fringeline.preprocess.oct.blocks import block_means, subtract_blocks
from fringeline.preprocess.oct.running import running_mean, running_median

_BLOCKS = 16
_MARGIN = 14  # rows above the sample that are left alone
_MEMORY = 8  # frames in the running stack
SMALLEST_SIDE = 32


@dataclass
class BlockHistory:
    """A running mean of consecutive B-scans' block means."""

    blocks: Float
    count: int = 1


@dataclass
class _Survey:
    blocks: Float  # (rows, blocks)
    row_noise: Float  # the speckle's standard deviation in each row
    noise: float  # and in the tissue
    error: float  # the scatter of a block's mean


def remove_stripes(
    scan: Float, stack: BlockHistory | None = None, blocked: Float | None = None
) -> tuple[Float, BlockHistory | None]:
    """Subtract horizontal and vertical fixed-pattern stripes from a B-scan.

    Parameters
    ----------
    scan : (depth, A-scans) float32 array
        The B-scan, in grey levels or dB.
    stack : BlockHistory, optional
        The history that the call for the previous scan returned.
    blocked : (depth, any width) array, optional
        A frame in the scan's unit, taken with the sample arm blocked. It shows the lines for
        certain.

    Returns
    -------
    cleaned : (depth, A-scans) float32 array
        The scan without stripes. One with a side under 32 px is only copied.
    stack : BlockHistory or None
        The history to pass with the next scan; None for such a small scan.
    """
    if min(scan.shape) < SMALLEST_SIDE:
        return scan.copy(), None
    survey = _survey(scan)
    if stack is None:
        stack = BlockHistory(survey.blocks)
    else:
        count = min(stack.count + 1, _MEMORY)
        stack = BlockHistory(
            stack.blocks + (survey.blocks - stack.blocks) / np.float32(count), count
        )
    if survey.noise == 0:
        return scan.copy(), stack
    air = _find_air(survey)
    if blocked is None:
        lines = np.where(
            air, _lines_in_air(survey, air)[:, None], _lines_in_tissue(survey, stack, air)[:, None]
        )
    else:
        lines = _known_lines(survey, blocked)
    columns = _vertical_stripes(scan, int(air.all(1).sum()))
    return subtract_blocks(scan, lines, columns), stack


def _survey(scan: Float) -> _Survey:
    blocks = block_means(scan, min(_BLOCKS, scan.shape[1] // 16))
    row_noise = _row_steps(scan) * np.float32(np.sqrt(np.pi) / 2)
    noise = _quantile(row_noise, 0.8)
    # Neighbouring blocks see much the same structure; what differs between rows too is speckle.
    across = np.diff(blocks, axis=1)
    error = _quantile(np.abs(across[3:] - across[:-3]).mean(1), 0.6) * np.sqrt(np.pi / 2) / 2
    return _Survey(blocks, row_noise, noise, max(error, 1e-3 * noise))


def _quantile(values: np.ndarray, share: float) -> float:
    at = int(share * (values.size - 1))
    return float(np.partition(values, at, axis=None)[at])


def _find_air(survey: _Survey) -> Mask:
    """Return a (rows, blocks) mask of the rows above each block's first sign of a sample."""
    blocks, noise = survey.blocks, survey.noise
    level = running_mean(blocks, 7)
    floor = _quantile(level.mean(1)[survey.row_noise > 0], 0.1)  # a blank border is no floor
    # A dense band of lines is bright too, but it is jagged in depth and has little speckle.
    fine = blocks - running_mean(blocks, 5)
    jagged = (
        running_mean(fine.mean(1) ** 2, 61) > 4 * running_mean(fine.var(1), 61) / blocks.shape[1]
    )
    pattern = jagged & (running_mean(survey.row_noise, 15) < 0.8 * noise)
    lasting = ndimage.minimum_filter1d(running_mean(blocks, 3), 9, axis=0)
    raised = (lasting > floor + 0.6 * noise) & ~pattern[:, None]
    sample = running_mean(raised.astype(np.float32), 9) > 0.5
    uneven = level - level.min(1, keepdims=True) - 3 * survey.error
    sample |= uneven > np.where(pattern, 1.5, 0.5)[:, None] * noise
    # A coverslip or a mirror may have nothing beneath it, but it outshines what is stray.
    bright = floor + max(0.75 * (_quantile(level, 0.98) - floor), 3 * noise)
    surface = ndimage.uniform_filter1d(blocks, 3, axis=1) > bright
    sample[len(blocks) // 50 :] |= surface[len(blocks) // 50 :]  # above that is the zero-delay line
    top = np.where(sample.any(0), sample.argmax(0), len(blocks) + _MARGIN)
    return np.arange(len(blocks))[:, None] < ndimage.minimum_filter1d(top, 3) - _MARGIN


def _lines_in_air(survey: _Survey, air: Mask) -> Float:
    counts = air.sum(1)
    rows = np.count_nonzero(counts >= max(air.shape[1] // 4, 1))
    lines = np.zeros(len(air), np.float32)
    if rows >= 8:
        profile = (survey.blocks * air).sum(1)[:rows] / counts[:rows]
        lines[:rows] = profile - running_mean(running_median(profile, 61), 15)
    return lines * (survey.row_noise > 0)


def _lines_in_tissue(survey: _Survey, stack: BlockHistory, air: Mask) -> Float:
    blocks, error = survey.blocks, survey.error
    lines = np.zeros(len(blocks), np.float32)
    # Stacking cannot be counted on to calm the speckle, since a still sample repeats it.
    broad = running_median(stack.blocks, 11)
    narrow = stack.blocks - broad
    height = narrow.mean(1)
    level = broad.mean(1)
    above, beneath = (level.take(np.arange(len(level)) + n, mode="clip") for n in (-6, 6))
    size = np.abs(height)
    suspect = (size > np.maximum(1.2 * error, np.abs(above - beneath))) & (size < 3 * survey.noise)
    suspect &= ~air.all(1)
    suspect[suspect] = narrow[suspect].std(1) < 1.5 * error + 0.2 * size[suspect]
    if not suspect.any():
        return lines
    structure = running_mean(broad, 5) - running_mean(broad, 31)
    shared = running_mean(structure.mean(1) ** 2, 31)
    curved = running_mean(structure.var(1), 31) > 1.5 * shared + (0.6 * error) ** 2
    now = running_median(blocks, 11)
    change = running_mean(now, 5) - running_mean(now, 31) - structure
    moved = running_mean((change**2).mean(1), 31) > shared + error**2
    # Never more than this frame shows: a line that has gone must leave no dark ghost.
    present = (blocks - now).mean(1)
    agreed = np.clip(height, np.minimum(present, 0), np.maximum(present, 0))
    return np.where(suspect & (curved | moved), agreed, lines)


def _known_lines(survey: _Survey, blocked: Float) -> Float:
    """Return the blocked frame's lines as (rows, blocks), faded where the sample is bright.

    In a log picture a line adds little where the sample is much brighter than it.
    """
    profile = blocked.mean(1)
    lines = np.maximum(profile - ndimage.percentile_filter(profile, 20, len(profile) // 3), 0)
    over = running_mean(survey.blocks - profile[:, None], 5) / survey.noise
    return lines[:, None] * np.clip(1.25 - over / 2, 0, 1)


def _vertical_stripes(scan: Float, air_rows: int) -> Float:
    rows = len(scan)
    first = min(air_rows, rows // 2) if air_rows >= 16 else rows // 8
    edges = np.array([0, *np.linspace(first, rows, 4)]).astype(np.int64)
    bands = _band_means(scan, edges)
    offsets = bands - running_median(bands, 21)
    errors = np.array([1.48 * _quantile(np.abs(band), 0.5) + 1e-20 for band in offsets.T])
    weights = errors.min() ** 2 / errors**2
    offset = offsets @ weights / weights.sum()
    clear = np.abs(offset) > 4 * errors.min() / np.sqrt(weights.sum())
    alike = offsets * np.sign(offset)[:, None]
    everywhere = (alike > 0.3 * np.abs(offset)[:, None]).all(1)
    everywhere &= alike[:, 0] > np.maximum(2.5 * errors[0], 0.6 * np.abs(offset))
    return np.where(clear & everywhere, offset, 0).astype(np.float32)


@kernel
def _row_steps(scan: Float) -> Float:
    """Return each row's mean absolute difference between A-scans four apart."""
    steps = np.empty(len(scan), np.float32)
    for y in range(len(scan)):
        row, later, total = scan[y], scan[y, 4:], np.float32(0)
        for x in range(later.size):
            total += abs(later[x] - row[x])
        steps[y] = total / later.size
    return steps


@kernel
def _band_means(scan: Float, edges: np.ndarray) -> Float:
    """Return each column's mean between consecutive row `edges`, as (columns, bands)."""
    out = np.empty((scan.shape[1], len(edges) - 1), np.float32)
    for band in range(len(edges) - 1):
        total = np.zeros(scan.shape[1], np.float32)
        for y in range(edges[band], edges[band + 1]):
            for x in range(total.size):
                total[x] += scan[y, x]
        for x in range(total.size):
            out[x, band] = total[x] / (edges[band + 1] - edges[band])
    return out
