"""A live stream goes on, and counts what it loses, whatever its subscribers and its network do."""

import json
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np
import psutil
import pytest
import zmq
from hypothesis import given
from hypothesis import strategies as st
from relay import Relay
from support import wait_until

from fringeline import Receiver, Sender
from fringeline.acquire.stream import links
from fringeline.acquire.stream.endpoints import ANY_PORT, free_endpoint
from fringeline.acquire.stream.ledger import Ledger
from fringeline.acquire.stream.outlet import BEAT_EVERY_S
from fringeline.acquire.stream.wire import BEAT
from fringeline.common.messages import Stamp

SMALL, LARGE = np.zeros((256, 256), np.uint16), np.zeros((1024, 1024), np.float32)


@contextmanager
def plain_subscriber(endpoint, topic=b"", rcvhwm=1000):
    with zmq.Context() as context, context.socket(zmq.SUB) as socket:
        socket.linger, socket.rcvhwm = 0, rcvhwm
        socket.subscribe(topic)
        socket.connect(endpoint)
        yield socket


def carries(sender, receiver, frame):
    sender.send(frame, copy=False)
    return receiver.receive(10).pixels.shape == frame.shape


def test_messages_may_grow_and_shrink():
    with Sender(ANY_PORT) as sender, Receiver(sender.endpoint) as receiver:
        sender.wait_for_receiver(10)
        for frame, count in ((SMALL, 150), (LARGE, 30), (SMALL[:4], 700), (LARGE, 30)):
            assert all(carries(sender, receiver, frame) for _ in range(count))


@pytest.mark.parametrize("topic", [b"", b"camera", b'{"msg"'])
def test_a_subscriber_that_leaves_takes_nothing_from_the_others(topic):
    with Sender(ANY_PORT) as sender, Receiver(sender.endpoint) as receiver:
        sender.wait_for_receiver(10)
        with plain_subscriber(sender.endpoint, topic):
            time.sleep(0.2)
            assert carries(sender, receiver, SMALL)
        time.sleep(0.2)
        assert sender.wait_for_receiver(0)
        assert carries(sender, receiver, SMALL)


def test_a_subscriber_to_another_topic_is_no_receiver():
    with Sender(ANY_PORT) as sender, plain_subscriber(sender.endpoint, b"camera"):
        assert not sender.wait_for_receiver(0.3)


def test_other_programs_get_frames_and_never_a_beat():
    with Sender(ANY_PORT) as sender, plain_subscriber(sender.endpoint) as plain:
        sender.wait_for_receiver(10)
        with Receiver(sender.endpoint):
            assert not plain.poll(3e3 * BEAT_EVERY_S)
            sender.send(SMALL)
            assert json.loads(plain.recv_multipart()[0])["sequence"] == 0


def test_a_stalled_subscriber_costs_little_memory_and_the_others_no_frame():
    with (
        Sender(ANY_PORT) as sender,
        plain_subscriber(sender.endpoint, rcvhwm=1) as stalled,
        Receiver(sender.endpoint) as receiver,
    ):
        wait_until(lambda: sender.send(SMALL) or (stalled.poll(20) and receiver.receive(1)))
        while receiver.receive(0.1):
            pass
        before = psutil.Process().memory_info().rss
        assert all(carries(sender, receiver, LARGE + 1) for _ in range(150))
        assert psutil.Process().memory_info().rss - before < 25 * LARGE.nbytes


def test_frames_sent_while_a_receiver_is_frozen_are_counted_after_the_sender_has_gone():
    program = """
import sys, fringeline
with fringeline.Receiver(sys.argv[1]) as receiver:
    input()
    taken = 0
    while receiver.receive(1):
        taken += 1
    print(taken, receiver.counts.dropped)
"""
    endpoint = free_endpoint()
    command = [sys.executable, "-c", program, endpoint]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as reader:
        try:
            with Sender(endpoint) as sender:
                # wait_for_receiver allows only a moment for the subscription to beats.
                wait_until(lambda: sender.wait_for_receiver(0) and sender._line._topics[BEAT], 60)
                reader.send_signal(signal.SIGSTOP)
                for index in range(200):
                    sender.send(LARGE, copy=False)
                    if index in (90, 120):
                        sender.restart()
                sender.skip(7)
        finally:
            reader.send_signal(signal.SIGCONT)
        taken, dropped = map(int, reader.communicate(b"\n", 60)[0].split())
    assert taken < 50
    assert taken + dropped == 207


@given(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=1), st.integers(0, 5))
def test_the_ledger_counts_what_never_came_however_early_the_beats_are(fates, lead):
    ledger = Ledger()
    ledger.announce(Stamp("a", 0))
    missing = 0
    for sequence, (arrives, lull) in enumerate(fates):
        ledger.announce(Stamp("a", min(sequence + lead, len(fates))))
        missing += ledger.settle() if lull else 0
        missing += ledger.arrive(Stamp("a", sequence)) if arrives else 0
    ledger.announce(Stamp("a", len(fates)))
    assert missing + ledger.settle() == sum(not arrives for arrives, _ in fates)


def test_a_sender_that_goes_dark_is_noticed_and_an_idle_one_is_left_alone(monkeypatch, caplog):
    monkeypatch.setattr(links, "SILENCE_S", 1)
    with (
        Sender(ANY_PORT) as sender,
        Relay(sender.endpoint) as relay,
        Receiver(relay.endpoint) as receiver,
    ):
        sender.wait_for_receiver(10)
        time.sleep(1.5)
        assert not caplog.text
        relay.go_dark()
        wait_until(lambda: sender.send(SMALL) or receiver.receive(0.1))
        assert "gone silent" in caplog.text
        assert receiver.counts.received + receiver.counts.dropped == sender.sent > 5


def test_the_system_gives_up_on_any_peer_whose_network_is_gone():
    program = """
import os, time, zmq, fringeline
os.system("ip link set lo up")
with fringeline.Sender("tcp://127.0.0.1:*") as sender:
    (plain := zmq.Context.instance().socket(zmq.SUB)).connect(sender.endpoint)
    plain.subscribe(b"")
    assert sender.wait_for_receiver(10)
    os.system("ip link set lo down")
    while sender.wait_for_receiver(0):
        time.sleep(0.1)
"""
    alone = "unshare --map-root-user --net"
    if subprocess.run(f"{alone} ip link set lo up", shell=True, capture_output=True).returncode:
        pytest.skip("this machine gives no network namespace of one's own")
    subprocess.run([*alone.split(), sys.executable, "-c", program], check=True, timeout=60)


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_a_sender_that_is_dropped_unclosed_frees_its_port():
    endpoint = Sender(ANY_PORT).endpoint
    with Sender(endpoint) as again:
        assert again.endpoint == endpoint
