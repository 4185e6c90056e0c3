import io
import json

import imagezmq
import numpy as np
import pytest
import zmq
from PIL import Image
from support import bump, wait_until

from fringeline import Receiver
from fringeline.acquire.endpoints import ANY_PORT, free_endpoint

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
