import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lensless import record

from fringeline import FringelineError, Pipeline

ALL = {"all": {"box": [0, 0, 16, 16]}}


def raised(values, **alarm):
    alarms = {"a": {"number": "all.mean_rad", **alarm}}
    pipeline = Pipeline("phase", denoise="none", regions=ALL, alarms=alarms)
    results = list(pipeline.map([np.full((16, 16), value, "f4") for value in values]))
    assert all(("alarm" in r.flags) == (r.info["alarms"] == ("a",)) for r in results)
    return "".join(str(int("alarm" in r.flags)) for r in results), results[-1].info["alarm_counts"]


def test_an_alarm_clears_only_beyond_its_hysteresis():
    values = 0, 0.95, 1.05, 0.95, 1.05, 0.75, 0.95, 0, -1.05, -0.9, -0.7
    assert raised(values, above=1, below=-1, hysteresis=0.2) == ("00111000110", {"a": 2})


def test_an_alarm_may_ask_for_several_frames_in_a_row():
    assert raised([1, 0, 1, 1, 0, 1, 0, 0], above=0.5, frames=2)[0] == "00011110"


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.lists(st.integers(-6, 6), min_size=1, max_size=30))
def test_without_hysteresis_it_is_raised_just_while_the_limit_is_passed(tenths):
    assert raised(np.divide(tenths, 10), above=0.25)[0] == "".join("01"[n > 2] for n in tenths)


def test_lost_signal_is_raised_while_a_beam_is_blocked_and_limits_hold_their_state(rng):
    alarms = {"dark": {"lost_signal": True}, "low": {"number": "all.mean_rad", "below": 5}}
    pipeline = Pipeline("holo", regions=ALL, alarms=alarms)
    results = [pipeline(record(rng, np.full((128, 128), light))) for light in (0.5, 0, 0.5)]
    assert [r.info["alarms"] for r in results] == [("low",), ("dark", "low"), ("low",)]
    assert ["alarm_unchecked" in r.flags for r in results] == [False, True, False]


@pytest.mark.parametrize("mode", ["phase", "oct"])
def test_a_users_number_can_raise_one_and_it_outlasts_a_change_of_the_others(mode):
    tops, high = iter([3, 1.5, 1.5]), {"number": "top", "above": 2, "hysteresis": 1}
    stages = [lambda result: {"top": next(tops)}]
    pipeline = Pipeline(mode, stages=stages, denoise="none", alarms={"high": high})
    frame = np.zeros((16, 16))
    assert pipeline(frame).info["alarms"] == ("high",)
    pipeline.configure(alarms={"high": high, "typo": {"number": "tip", "above": 0}})
    assert (result := pipeline(frame)).info["alarms"] == ("high",)
    assert "alarm_unchecked" in result.flags
    pipeline.configure(alarms={"high": high | {"above": 1.9}})
    assert pipeline(frame).info["alarms"] == ()


@pytest.mark.parametrize(
    ("alarm", "words"),
    [
        ({"number": "all.mean_rd", "above": 1}, "Did you mean 'all.mean_rad'"),
        ({"number": "all.mean_rad"}, "above or below"),
        ({"above": 1}, "a number"),
        ({"number": "all.mean_rad", "above": 1, "below": 2}, "never clear"),
        ({"number": "all.mean_rad", "over": 1}, "over"),
    ],
)
def test_a_wrong_alarm_is_refused(alarm, words):
    with pytest.raises(FringelineError, match=words):
        Pipeline("phase", denoise="none", regions=ALL, alarms={"a": alarm})
