"""An acknowledgement means stored, and a stream belongs to one run."""

import json
import resource
import signal
import time

import imagezmq
import numpy as np
import pytest
import zmq
from chaos import losses
from support import bump, cli, inline, logged_frames, wait_until

from fringeline import Pipeline, Recording
from fringeline.acquire.stream.endpoints import free_endpoint
from fringeline.common.angles import wrap

PLAIN = "--lossless", "--denoise", "none"
FRAMES = np.array([wrap(bump((96, 96)) + 0.9 * step) for step in range(150)], np.float32)


@pytest.fixture
def sending(start, tmp_path):
    def begin(*options):
        np.save(tmp_path / "in.npy", FRAMES)
        endpoint = free_endpoint()
        sender = start("send", tmp_path / "in.npy", "--to", endpoint, "--lossless", *options)
        return sender, ("run", "phase", "--from", endpoint, *PLAIN)

    return begin


def sequences(path):
    return [frame.stamp.sequence for frame in Recording(path)]


def test_every_frame_is_stored_through_kills_pauses_and_restarts():
    assert list(losses(range(3))) == [0, 0, 0]


def test_what_a_full_disk_could_not_take_goes_to_the_next_run(sending, tmp_path):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1_500_000, 1_500_000))

    sender, run = sending()
    Pipeline("phase", denoise="none").warm_up()  # no compiler cache is written under the limit
    full = cli(*run, "--record", "a.zarr", cwd=tmp_path, preexec_fn=small_disk, timeout_s=90)
    assert (full.returncode, sender.poll()) == (1, None)
    assert "intact" in full.stderr
    rest = cli(*run, "--record", "b.zarr", "--report", "b.json", cwd=tmp_path, timeout_s=90)
    assert (rest.returncode, sender.wait(30)) == (0, 0)
    first, second = sequences(tmp_path / "a.zarr"), sequences(tmp_path / "b.zarr")
    assert sorted({*first, *second}) == list(range(len(FRAMES)))
    assert f"joined the stream at frame {second[0]}" in rest.stderr
    assert json.loads((tmp_path / "b.json").read_text())["first_sequence"] == second[0]


def test_a_paused_run_keeps_its_stream_and_the_second_fails(sending, start, tmp_path):
    sender, run = sending("--fps", 50)
    first = start(*run, "--record", tmp_path / "a.zarr")
    wait_until(lambda: logged_frames(tmp_path / "a.zarr") > 5, 90)
    sender.send_signal(signal.SIGSTOP)  # while the second starts, however long that takes
    second = start(*run, "--record", tmp_path / "b.zarr")
    wait_until(lambda: "Recording to" in second.output(), 90)
    first.send_signal(signal.SIGSTOP)
    sender.send_signal(signal.SIGCONT)
    time.sleep(2)
    first.send_signal(signal.SIGCONT)
    assert [process.wait(60) for process in (first, second, sender)] == [0, 1, 0]
    assert "Another receiver has" in second.output()
    assert sequences(tmp_path / "a.zarr") == list(range(len(FRAMES)))


@pytest.mark.parametrize("blow", [signal.SIGTERM, signal.SIGKILL])
def test_a_hub_has_stored_every_frame_that_it_answered(blow, start, tmp_path):
    endpoint, answered = free_endpoint(), 0
    hub = start(
        "run", "phase", "--from", endpoint, "--hub", *PLAIN, "--record", tmp_path / "a.zarr"
    )
    with imagezmq.ImageSender(endpoint) as sender:
        sender.zmq_socket.linger, sender.zmq_socket.rcvtimeo = 0, 90_000
        for frame in FRAMES[:60]:
            answered += sender.send_image("pi", frame) == b"OK"
        hub.send_signal(blow)
    hub.wait(30)
    assert len(Recording(tmp_path / "a.zarr")) == answered == 60


def test_each_camera_on_a_hub_keeps_its_own_turns(start, tmp_path):
    endpoint, path = free_endpoint(), tmp_path / "a.zarr"
    hub = start(
        "run", "phase", "--from", endpoint, "--hub", *PLAIN, "--record", path, "--frames", 40
    )
    with imagezmq.ImageSender(endpoint) as rising, imagezmq.ImageSender(endpoint) as falling:
        for frame in FRAMES[:20]:
            for sender, sign in ((rising, 1), (falling, -1)):
                sender.zmq_socket.setsockopt(zmq.RCVTIMEO, 90_000)
                sender.send_image("pi", sign * frame)
    assert hub.wait(30) == 0
    inline("process", "phase", path, "-o", tmp_path / "again.npz", check=True)
    results = [Recording(path).result(place) for place in range(40)]
    levels = np.array([result["unwrapped"][0, 0] for result in results]).reshape(20, 2)
    np.testing.assert_allclose(levels, np.outer(0.9 * np.arange(20), [1, -1]), atol=1e-3)
    assert [place for place, result in enumerate(results) if result.flags] == [1]
    with np.load(tmp_path / "again.npz") as again:
        np.testing.assert_array_equal(again["unwrapped"][:, 0, 0], levels.ravel())
    inline("process", "phase", path, "-o", tmp_path / "negated.npz", "--sign", -1, check=True)
    with np.load(tmp_path / "negated.npz") as negated:
        np.testing.assert_allclose(negated["unwrapped"][:, 0, 0], -levels.ravel(), atol=1e-5)
    start("send", path, "--to", endpoint, "--lossless")
    cli("run", "phase", "--from", endpoint, *PLAIN, "--record", tmp_path / "b.zarr", check=True)
    resent = [Recording(tmp_path / "b.zarr").result(n)["unwrapped"][0, 0] for n in range(40)]
    np.testing.assert_array_equal(resent, levels.T.ravel())


def test_a_sender_that_is_stopped_with_frames_unacknowledged_says_so(sending, start, tmp_path):
    sender, run = sending("--fps", 50)
    receiver = start(*run, "--record", tmp_path / "a.zarr")
    wait_until(lambda: logged_frames(tmp_path / "a.zarr") > 5, 90)
    receiver.send_signal(signal.SIGSTOP)
    time.sleep(0.5)
    sender.send_signal(signal.SIGINT)
    assert sender.wait(30) == 1
    assert "were not acknowledged" in sender.output()
