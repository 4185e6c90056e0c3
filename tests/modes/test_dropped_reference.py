import numpy as np
import pytest

from fringeline import Pipeline


@pytest.mark.parametrize("more", [{}, {"phase_unit": "radians"}])
@pytest.mark.parametrize("reference", ["first", "none"])
def test_turning_the_reference_off_by_its_setting_is_flagged_once(reference, more):
    pipeline = Pipeline("phase", denoise="none", reference=reference)
    frame = np.full((24, 40), 2, np.float32)
    pipeline.take_reference()
    assert pipeline(frame)["unwrapped"] == pytest.approx(0, abs=1e-4)
    for flags in ({"reference_dropped"}, set()):
        pipeline.configure(reference="none", **more)
        result = pipeline(frame)
        assert result["unwrapped"] == pytest.approx(2)
        assert result.flags == flags
