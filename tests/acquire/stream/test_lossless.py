import time
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest
from relay import Relay
from support import in_background, wait_until

from fringeline import FringelineError, Receiver, Sender
from fringeline.acquire.stream import links, lossless
from fringeline.acquire.stream.endpoints import free_endpoint
from fringeline.acquire.stream.lossless import WINDOW


@contextmanager
def sending(sender, count):
    def send_all():
        with sender:
            for value in range(count):
                sender.send(np.full((50, 50), value))

    done = in_background(send_all)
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
    sender = Sender(free_endpoint(), lossless=True)
    with (
        Relay(sender.endpoint, cut_after=310_000) as relay,
        sending(sender, 100),
        Receiver(relay.endpoint, lossless=True) as receiver,
    ):
        assert values(receiver) == list(range(100))


def test_a_held_frame_stays_with_the_sender_until_it_is_acknowledged():
    sender = Sender(free_endpoint(), lossless=True)
    with sending(sender, 30):
        with Receiver(sender.endpoint, lossless=True) as first:
            held = [first.receive(30, hold=True) for _ in range(8)]
            for frame in held[:3] + held[4:]:
                first.acknowledge(frame)
        with Receiver(sender.endpoint, lossless=True) as second:
            assert values(second) == list(range(3, 30))


def test_a_reader_that_fails_leaves_its_frame_to_the_next():
    def fail_on_the_fifth():
        with Receiver(sender.endpoint, lossless=True) as first:
            values(first, 5)
            raise OSError("the disk is full")

    sender = Sender(free_endpoint(), lossless=True)
    with sending(sender, 30):
        with pytest.raises(OSError, match="full"):
            fail_on_the_fifth()
        with Receiver(sender.endpoint, lossless=True) as second:
            assert values(second) == list(range(4, 30))


def test_a_second_receiver_is_refused_and_takes_nothing():
    sender = Sender(free_endpoint(), lossless=True)
    with sending(sender, 40), Receiver(sender.endpoint, lossless=True) as first:
        taken = values(first, 5)
        with (
            Receiver(sender.endpoint, lossless=True) as second,
            pytest.raises(FringelineError, match="Another receiver has"),
        ):
            second.receive(30)
        assert taken + values(first) == list(range(40))


def test_a_last_acknowledgement_that_is_lost_is_sent_again(monkeypatch):
    monkeypatch.setattr(links, "PARTING_AT_END_S", 30)
    sender = Sender(free_endpoint(), lossless=True)
    with Relay(sender.endpoint) as relay:
        with sending(sender, 3), Receiver(relay.endpoint, lossless=True) as receiver:
            assert values(receiver, 3) == [0, 1, 2]
            wait_until(lambda: receiver.ended)
            relay.cut_at = b'"finished":4'  # the three frames and the end
        assert (relay.cut_at, sender.unacknowledged) == (None, 0)


def test_closing_waits_until_the_sender_confirms_and_no_longer(monkeypatch):
    monkeypatch.setattr(links, "PARTING_S", 600)
    with Sender(free_endpoint(), lossless=True) as sender:
        receiver = Receiver(sender.endpoint, lossless=True)
        sender.send(np.eye(2))
        assert values(receiver, 1) == [1]
        in_background(receiver.close).result(30)
        assert (sender.unacknowledged, sender.wait_for_receiver(0)) == (0, False)


def test_a_pause_of_the_whole_machine_hands_the_stream_to_nobody(monkeypatch):
    clock = SimpleNamespace(monotonic=time.monotonic)
    monkeypatch.setattr(lossless, "time", clock)
    monkeypatch.setattr(lossless, "ABANDONED_S", 100)
    sender = Sender(free_endpoint(), lossless=True)
    with Relay(sender.endpoint) as relay, sending(sender, 30):
        with Receiver(relay.endpoint, lossless=True) as first:
            assert values(first, 1) == [0]
            relay.go_dark()  # it is slower to wake than its rival
            time.sleep(0.2)
            clock.monotonic = lambda: time.monotonic() + 1000
            second = Receiver(sender.endpoint, lossless=True)
            assert second.receive(0.5) is None
        monkeypatch.setattr(lossless, "ABANDONED_S", 0.5)
        with second:
            assert values(second) == list(range(30))


def test_a_link_that_goes_dark_is_dialled_again(monkeypatch):
    monkeypatch.setattr(links, "SILENCE_S", 1)
    sender = Sender(free_endpoint(), lossless=True)
    with (
        Relay(sender.endpoint) as relay,
        sending(sender, 60),
        Receiver(relay.endpoint, lossless=True) as receiver,
    ):
        taken = values(receiver, 5)
        relay.go_dark()
        assert taken + values(receiver) == list(range(60))


def test_a_receiver_that_has_lost_its_power_is_succeeded(monkeypatch):
    monkeypatch.setattr(lossless, "ABANDONED_S", 1)
    sender = Sender(free_endpoint(), lossless=True)
    with Relay(sender.endpoint) as relay, sending(sender, 60):
        with Receiver(relay.endpoint, lossless=True) as first:
            values(first, 6)
            wait_until(lambda: sender.sent == 5 + WINDOW)
            relay.go_dark()
        with Receiver(sender.endpoint, lossless=True) as second:
            assert values(second) == list(range(5, 60))


def test_a_mask_arrives_as_nan():
    def send():
        with sender:
            sender.send(np.ma.masked_equal([[1, 2]], 2))

    sender = Sender(free_endpoint(), lossless=True)
    with Receiver(sender.endpoint, lossless=True) as receiver:
        done = in_background(send)
        np.testing.assert_array_equal(receiver.receive(30), [[1, np.nan]])
        assert receiver.receive(30) is None
    done.result(30)


def test_frames_that_went_to_another_receiver_at_the_very_end_are_counted(monkeypatch, caplog):
    monkeypatch.setattr(links, "SILENCE_S", 3)
    monkeypatch.setattr(lossless, "ABANDONED_S", 0.5)
    sender = Sender(free_endpoint(), lossless=True)
    with Relay(sender.endpoint) as relay, Receiver(relay.endpoint, lossless=True) as first:
        with sender:
            sender.send(np.eye(2))
            assert (values(first, 1), first.receive(0)) == ([1], None)
            wait_until(lambda: not sender.unacknowledged)
            relay.go_dark()
            with Receiver(sender.endpoint, lossless=True) as second:
                wait_until(lambda: sender._line._owner.session == second._link._session)
                for _ in range(5):
                    sender.send(np.eye(2))
                assert len(values(second, 5)) == 5
            wait_until(lambda: "gone silent" in caplog.text)
            assert sender.wait_for_receiver(30)
        assert values(first) == []
    assert first.counts.dropped == 5


def test_a_sender_that_fails_still_delivers_to_a_slow_receiver():
    def send_and_fail():
        with sender:
            for value in range(10):
                sender.send(np.full((5, 5), value))
            raise OSError("the camera is gone")

    sender = Sender(free_endpoint(), lossless=True)
    with Receiver(sender.endpoint, lossless=True) as receiver:
        done = in_background(send_and_fail)
        time.sleep(1)
        assert (values(receiver), receiver.source_failed) == (list(range(10)), True)
    assert isinstance(done.exception(30), OSError)
