import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from fringeline.acquire.stream import wire
from fringeline.common.messages import Frame, Stamp

numbers = arrays.integer_dtypes() | arrays.floating_dtypes() | arrays.complex_number_dtypes()
junk = st.recursive(
    st.none() | st.integers() | st.floats() | st.sampled_from(["uint8", "O", "f3", "u1,u1"]),
    lambda inner: st.lists(inner, max_size=3),
    max_leaves=4,
)
keys = st.sampled_from(["dtype", "shape", "sequence", "time_ns", "stream", "arrays", "fringeline"])


def decode(*parts):
    return wire.decode([memoryview(part) for part in parts])


@given(arrays.arrays(numbers, arrays.array_shapes(min_dims=2, max_dims=2)))
def test_frames_survive_in_any_type_and_memory_order(pixels):
    header, body = wire.encode_frame(Frame(pixels.T, Stamp("a", 5, 9)), "camera")
    frame = decode(header, body.tobytes())
    np.testing.assert_array_equal(frame.pixels, pixels.T)
    assert frame.stamp == Stamp("a", 5, 9)


@given(st.dictionaries(keys, junk), st.binary(min_size=4, max_size=4))
def test_a_spoiled_header_gives_a_frame_or_a_clear_refusal(changes, body):
    header = json.dumps({"dtype": "uint8", "shape": [2, 2]} | changes).encode()
    try:
        frame = decode(header, body)
    except wire.Malformed:
        return
    assert frame.pixels.tobytes() == body


@given(st.lists(st.binary(max_size=40), min_size=1, max_size=3))
def test_arbitrary_bytes_are_refused(parts):
    with pytest.raises(wire.Malformed):
        decode(*parts)


@pytest.mark.parametrize(
    ("header", "reason"),
    [
        ({"dtype": "uint8", "shape": [9000, 9000]}, "limit is 8192"),
        ({"dtype": "object", "shape": [1, 1]}, "dtype"),
        ({"dtype": "uint16", "shape": [2, 4]}, "8 bytes are not"),
        ({"dtype": "uint8", "shape": [2, 4], "fringeline": 2}, "upgrade"),
    ],
)
def test_refusals_name_the_cause(header, reason):
    with pytest.raises(wire.Malformed, match=reason):
        decode(json.dumps(header).encode(), bytes(8))
