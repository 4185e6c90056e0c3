import json

import imagezmq
import numpy as np
import pytest
import zmq
from support import wait_until

from fringeline import FringelineError, Receiver, Result, Sender
from fringeline.acquire.stream import wire
from fringeline.acquire.stream.endpoints import ANY_PORT, free_endpoint
from fringeline.acquire.stream.inbox import Counts
from fringeline.acquire.stream.sender import Publisher

PIXELS = np.arange(12, dtype=np.uint16).reshape(3, 4)


@pytest.fixture
def raw():
    """A bare publishing socket with a Receiver subscribed to it."""
    with zmq.Context() as context, context.socket(zmq.XPUB) as socket:
        socket.linger, socket.rcvtimeo, socket.xpub_verbose = 0, 10_000, 1
        socket.bind(ANY_PORT)
        with Receiver(socket.last_endpoint.decode(), keep=10) as receiver:
            assert socket.recv() == b"\x01"  # the subscription to frames comes before any other
            yield socket, receiver


def numbered(sequence, body=b"\0", stream="a"):
    header = {"dtype": "uint8", "shape": [1, 1], "stream": stream, "sequence": sequence}
    return [json.dumps(header).encode(), body]


def test_the_receiver_may_start_first_and_outlives_its_sender():
    endpoint = free_endpoint()
    with Receiver(endpoint) as receiver:
        assert receiver.receive(timeout_s=0.05) is None
        for _ in range(2):
            with Sender(endpoint) as sender:
                assert sender.wait_for_receiver(10)
                sender.send(PIXELS)
            np.testing.assert_array_equal(receiver.receive(timeout_s=10), PIXELS)
        assert receiver.counts == Counts(received=2)


def test_a_slow_reader_gets_the_newest_frame_intact_and_a_count_of_the_rest():
    reused = np.zeros((300, 300), np.uint16)
    with Sender(ANY_PORT) as sender, Receiver(sender.endpoint) as receiver:
        sender.wait_for_receiver(10)
        for value in range(50):
            reused[:] = value
            sender.send(reused)
        reused[:] = 999
        wait_until(lambda: receiver.counts.received == 50)
        frame = receiver.receive()
        assert (frame.pixels == 49).all()
        assert (frame.stamp.sequence, receiver.counts.dropped) == (49, 49)


def test_gaps_and_malformed_messages_are_each_counted_once(raw):
    socket, receiver = raw
    bad = [[b"junk"], numbered(8, b"too long")]
    for parts in (numbered(3), numbered(7), *bad, numbered(9), numbered(50, stream="b")):
        socket.send_multipart(parts)
    assert [receiver.receive(10).stamp.sequence for _ in range(4)] == [3, 7, 9, 50]
    assert receiver.counts == Counts(received=4, dropped=3, rejected=2)


def test_the_stream_resumes_after_an_oversized_message(monkeypatch, request):
    monkeypatch.setattr(wire, "MAX_PART_BYTES", 1000)
    socket, receiver = request.getfixturevalue("raw")
    socket.send_multipart(numbered(0, bytes(2000)))
    wait_until(lambda: socket.send_multipart(numbered(1)) or receiver.receive(0.05))


def test_results_arrive_whole():
    sent = Result({"a": PIXELS / 2}, {"saturated"}, {"carrier": (0.1, 0.2)}, {"unwrap": 1.5})
    with Publisher(ANY_PORT) as publisher, Receiver(publisher.endpoint) as receiver:
        publisher.wait_for_receiver(10)
        publisher.publish(sent)
        got = receiver.receive(10)
    np.testing.assert_array_equal(got["a"], sent["a"])
    assert (got.flags, got.info, got.timings_ms) == (sent.flags, sent.info, sent.timings_ms)


def test_an_imagezmq_hub_reads_our_frames():
    with Sender(ANY_PORT, name="left") as sender, imagezmq.ImageHub(sender.endpoint, False) as hub:
        sender.wait_for_receiver(10)
        sender.send(PIXELS)
        name, pixels = hub.recv_image()
    assert name == "left"
    np.testing.assert_array_equal(pixels, PIXELS)


def test_endpoint_faults_are_named():
    with Sender(ANY_PORT) as first, pytest.raises(FringelineError, match="already in use"):
        Sender(first.endpoint)
    with pytest.raises(FringelineError, match="not an endpoint"):
        Receiver("127.0.0.1:5555")
    with pytest.raises(FringelineError, match="anyone on the network"):
        Sender("tcp://*:5555")
