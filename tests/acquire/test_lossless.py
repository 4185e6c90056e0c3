import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import numpy as np
import pytest
from support import wait_until

from fringeline import Receiver, Sender
from fringeline.acquire.endpoints import free_endpoint
from fringeline.acquire.lossless import WINDOW


@contextmanager
def sending(sender, count):
    def send_all():
        with sender:
            for value in range(count):
                sender.send(np.full((50, 50), value))

    with ThreadPoolExecutor() as pool:
        done = pool.submit(send_all)
        yield
        done.result(30)


def values(receiver, most=10**6):
    taken = []
    while len(taken) < most and (frame := receiver.receive(30)) is not None:
        taken.append(int(frame.pixels[0, 0]))
    return taken


@pytest.mark.parametrize("receiver_first", [False, True])
def test_every_frame_from_zero_in_either_start_order(receiver_first):
    endpoint = free_endpoint()
    early = Receiver(endpoint, lossless=True) if receiver_first else None
    with (
        sending(Sender(endpoint, lossless=True), 200),
        early or Receiver(endpoint, lossless=True) as receiver,
    ):
        assert values(receiver) == list(range(200))
        assert receiver.ended
    assert receiver.counts.dropped == 0


def test_a_slow_receiver_holds_the_sender_and_its_successor_carries_on():
    sender = Sender(free_endpoint(), lossless=True)
    with sending(sender, 60):
        with Receiver(sender.endpoint, lossless=True) as first:
            assert values(first, 11) == list(range(11))
            wait_until(lambda: sender.sent == 10 + WINDOW)
            first.abandon()
        assert sender.sent == 10 + WINDOW
        with Receiver(sender.endpoint, lossless=True) as second:
            assert values(second) == list(range(10, 60))


def test_a_cut_connection_loses_and_repeats_nothing():
    sender, budget = Sender(free_endpoint(), lossless=True), 310_000

    def pump(source, target):
        with suppress(OSError):
            moved = 0
            while moved < budget and (data := source.recv(7000)):
                target.sendall(data)
                moved += len(data)
        for end in (source, target):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def relay(listener):
        with suppress(OSError):
            while True:
                port = int(sender.endpoint.rpartition(":")[2])
                with (
                    listener.accept()[0] as near,
                    socket.create_connection(("127.0.0.1", port)) as far,
                ):
                    threading.Thread(target=pump, args=(near, far), daemon=True).start()
                    pump(far, near)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=relay, args=(listener,), daemon=True).start()
        through = f"tcp://127.0.0.1:{listener.getsockname()[1]}"
        with sending(sender, 100), Receiver(through, lossless=True) as receiver:
            assert values(receiver) == list(range(100))
        listener.shutdown(socket.SHUT_RDWR)


def test_a_mask_arrives_as_nan():
    def send():
        with sender:
            sender.send(np.ma.masked_equal([[1, 2]], 2))

    sender = Sender(free_endpoint(), lossless=True)
    with Receiver(sender.endpoint, lossless=True) as receiver, ThreadPoolExecutor() as pool:
        pool.submit(send)
        np.testing.assert_array_equal(receiver.receive(30), [[1, np.nan]])
        assert receiver.receive(30) is None
