"""A short part of bench/holo_sweep.py."""

from holo_scoring import score


def test_what_is_trusted_is_right_and_what_is_right_is_trusted():
    frames = [frame for seed in range(40) for frame in score(seed).frames]

    def total(name):
        return sum(getattr(frame, name) for frame in frames)

    assert total("wrong") <= 0.001 * total("trusted")
    assert (total("misleads"), total("refused")) == (0, 0)
    assert total("right_trusted") >= 0.95 * total("right")
    assert max(frame.error_share for frame in frames) <= 1.05
    assert total("covered") >= 0.9 * total("trusted")
    assert total("uncertainty") <= 2**2 * total("trusted_error")
