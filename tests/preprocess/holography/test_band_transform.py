import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import fft

from fringeline.preprocess.holography.aperture import Sideband
from fringeline.preprocess.holography.band_plan import Band
from fringeline.preprocess.holography.demodulate import Demodulator


def by_the_book(plan, hologram, level, leak):
    rows, columns, probe = plan.rows, plan.columns, plan.probe
    used = hologram[: rows.used, : columns.used] - np.float64(level)
    strip = fft.fft2(used, (rows.padded, columns.padded))[rows.bins]
    before, own, after = (
        np.take_along_axis(strip, (probe.bins + k) % columns.padded, 1) for k in (-1, 0, 1)
    )
    empty = np.abs(own / 2 - (after * probe.turn + before * probe.turn.conj()) / 4) ** 2
    power = np.abs(band := strip[:, columns.bins] * plan.aperture) ** 2
    band -= plan.aperture * (leak[0].T @ leak[1] if leak else 0)
    field = fft.ifft2(band, norm="forward")[: rows.kept, : columns.kept] * np.outer(*plan.ramps)
    return Band(field, np.stack([power.sum(1), (power * plan.rim).sum(1)], 1), power.sum(0), empty)


@given(
    st.tuples(st.integers(16, 200), st.integers(16, 200)),
    st.tuples(st.floats(-0.4, 0.4), st.floats(0.1, 0.4)),
    st.sampled_from(["uint8", "uint16", "float32"]),
)
def test_the_cpu_does_what_the_plan_says(shape, carrier, dtype):
    frame = np.random.default_rng(shape).integers(0, 256, shape).astype(dtype)
    demodulator = Demodulator(shape, Sideband(carrier, 0.09))
    found, expected = demodulator(frame), demodulator(frame, by_the_book)
    np.testing.assert_allclose(found.field, expected.field, atol=1e-3)
    for name in ("noise", "offset", "rim"):
        np.testing.assert_allclose(getattr(found, name), getattr(expected, name), 1e-4, 1e-7)
