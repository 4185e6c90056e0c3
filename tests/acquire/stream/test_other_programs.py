import io
import json
from concurrent.futures import wait
from contextlib import ExitStack

import imagezmq
import numpy as np
import pytest
import zmq
from PIL import Image
from support import bump, in_background, wait_until

from fringeline import Receiver
from fringeline.acquire.stream.endpoints import ANY_PORT, free_endpoint

GREY = bump((40, 50), 200, 0.3).astype(np.uint8)


def jpeg(pixels):
    Image.fromarray(pixels).save(buffer := io.BytesIO(), "JPEG", quality=98)
    return buffer.getvalue()


@pytest.mark.parametrize("hub", [False, True])
@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("pixels", [GREY, np.dstack([GREY] * 3)])
def test_an_unchanged_imagezmq_sender(hub, compressed, pixels):
    endpoint = free_endpoint()
    with Receiver(endpoint, hub=hub) as receiver, imagezmq.ImageSender(endpoint, hub) as sender:

        def send_and_receive():
            reply = (
                sender.send_jpg("pi", jpeg(pixels))
                if compressed
                else sender.send_image("pi", pixels)
            )
            assert reply == (b"OK" if hub else None)
            return receiver.receive(0.05)

        frame = wait_until(send_and_receive)
    np.testing.assert_allclose(frame.pixels, GREY, atol=3 * compressed)


def test_a_hub_answers_what_it_rejects_too():
    with (
        Receiver(ANY_PORT, hub=True) as receiver,
        imagezmq.ImageSender(receiver.endpoint) as sender,
    ):
        assert sender.send_jpg("pi", b"not a picture") == b"OK"
        assert sender.send_image("pi", GREY) == b"OK"
        assert (receiver.counts.rejected, receiver.counts.received) == (1, 1)


def places(receiver, count):
    """Each frame's stream, as a number in order of appearance, and its sequence number."""
    stamps = [receiver.receive(10).stamp for _ in range(count)]
    streams = list(dict.fromkeys(stamp.stream for stamp in stamps))
    return [(streams.index(stamp.stream), stamp.sequence) for stamp in stamps]


def test_two_senders_of_one_name_on_a_hub_are_two_streams():
    with (
        Receiver(ANY_PORT, hub=True, keep=9) as receiver,
        imagezmq.ImageSender(receiver.endpoint) as left,
        imagezmq.ImageSender(receiver.endpoint) as right,
    ):
        for sender in (left, right, left, left, right):
            sender.send_image("lab-pc", GREY)
        assert places(receiver, 5) == [(0, 0), (1, 0), (0, 1), (0, 2), (1, 1)]
    assert receiver.counts.dropped == 0


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("012345", [(0, n) for n in range(6)]),
        ("ababab", [(0, 0), (0, 1), (1, 0), (2, 0), (1, 1), (2, 1)]),
    ],
)
def test_names_that_take_turns_are_cameras_and_others_are_captions(names, expected):
    with (
        Receiver(ANY_PORT, hub=True, keep=9) as receiver,
        imagezmq.ImageSender(receiver.endpoint) as sender,
    ):
        for name in names:
            sender.send_image(name, GREY)
        assert places(receiver, 6) == expected


def test_a_lossless_hub_says_ok_only_to_what_is_acknowledged():
    with (
        Receiver(ANY_PORT, hub=True, lossless=True) as receiver,
        imagezmq.ImageSender(receiver.endpoint) as sender,
    ):
        reply = in_background(sender.send_image, "pi", GREY)
        frame = receiver.receive(10, hold=True)
        early = wait([reply], 0.3).done
        receiver.acknowledge(frame)
        assert (early, reply.result(10)) == (set(), b"OK")


def test_area_detector_frames_gaps_and_restarts():
    with zmq.Context() as context, context.socket(zmq.XPUB) as socket:
        socket.linger = 0
        socket.bind(ANY_PORT)
        with Receiver(socket.last_endpoint.decode(), keep=9) as receiver:
            assert socket.poll(10_000)
            header = {"htype": "array-1.0", "type": "uint8", "shape": [40, 50], "timeStamp": 1.5e9}
            for number, encoding in ((5, ""), (6, "blosc"), (9, ""), (1, "")):
                text = json.dumps(header | {"frame": number, "encoding": encoding})
                socket.send_multipart([text.encode(), GREY])
            frames = [receiver.receive(10) for _ in range(3)]
    np.testing.assert_array_equal(frames[0].pixels, GREY)
    assert frames[0].stamp.stream == frames[1].stamp.stream != frames[2].stamp.stream
    assert (receiver.counts.dropped, receiver.counts.rejected) == (2, 1)


def test_a_live_hub_keeps_the_newest_frame_of_every_camera():
    with Receiver(ANY_PORT, hub=True) as receiver, ExitStack() as stack:
        cameras = [stack.enter_context(imagezmq.ImageSender(receiver.endpoint)) for _ in range(3)]
        for camera in [*cameras, *cameras[:2], cameras[0]]:
            camera.send_image("pi", GREY)
        assert places(receiver, 3) == [(0, 2), (1, 1), (2, 0)]
    assert receiver.counts.dropped == 3
