import numpy as np
import pytest

from fringeline.run.report import Histogram


def test_histogram_quantiles_match_the_exact_ones(rng):
    times, histogram = rng.lognormal(2, 0.5, 4999), Histogram()
    for ms in times:
        histogram.add(ms)
    exact = np.percentile(times, [50, 99, 99.9, 100], method="inverted_cdf")
    assert list(histogram.summary().values()) == pytest.approx(exact, rel=0.002)
