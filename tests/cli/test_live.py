import json
import os
import shutil
import signal
from contextlib import chdir, closing

import numpy as np
import pytest
import zmq
from PIL import Image
from support import bump, cli, logged_frames, wait_until

from fringeline import Pipeline, Receiver, Recording, Sender
from fringeline.acquire.stream.access import Access
from fringeline.acquire.stream.control import ControlClient
from fringeline.acquire.stream.endpoints import free_endpoint
from fringeline.engine.model import WEIGHTS
from fringeline.simulate.holograms import hologram

FRAME = hologram(bump((200, 240)))


def test_send_and_run_carry_frames_past_a_stalled_subscriber(start, tmp_path):
    frames, results, report = free_endpoint(), free_endpoint(), tmp_path / "report.json"
    np.save(tmp_path / "frame.npy", FRAME)
    start("send", tmp_path / "frame.npy", "--to", frames, "--loop", "--fps", 200)
    with zmq.Context() as context, context.socket(zmq.SUB) as stalled, Receiver(results) as viewer:
        stalled.rcvhwm, stalled.linger = 1, 0
        stalled.subscribe(b"")
        stalled.connect(results)
        options = "--publish", results, "--frames", 400, "--report", report
        run = start("run", "holo", "--from", frames, *options)
        result = viewer.receive(timeout_s=200)
        assert run.wait(200) == 0
    np.testing.assert_allclose(result["unwrapped"], Pipeline("holo")(FRAME)["unwrapped"], atol=0.01)
    figures = json.loads(report.read_text())
    assert (figures["processed"], figures["rejected"]) == (400, 0)
    assert figures["processed"] + figures["dropped"] >= figures["received"] >= 400
    assert 0 < figures["latency_ms"]["p50"] <= figures["latency_ms"]["p99"]


def test_run_says_it_waits_skips_bad_frames_and_reports_on_ctrl_c(start, tmp_path):
    frames, results, report = free_endpoint(), free_endpoint(), tmp_path / "report.json"
    run = start("run", "holo", "--from", frames, "--publish", results, "--report", report)
    with Receiver(results) as viewer:
        wait_until(lambda: "Waiting for frames" in run.output(), 200)
        for flags in (set(), {"stream_restarted"}):
            with Sender(frames) as sender:
                sender.wait_for_receiver(10)
                sender.send(FRAME)
                assert viewer.receive(60).flags == flags
                if flags:
                    sender.send(np.zeros((3, 3)))
                    wait_until(lambda: "needs 16 px" in run.output())
                    sender.send(FRAME[:150])
                    assert viewer.receive(60).flags == {"size_changed"}
    run.send_signal(signal.SIGINT)
    assert run.wait(10) == 0
    figures = json.loads(report.read_text())
    assert [figures[key] for key in ("processed", "dropped", "rejected")] == [3, 0, 1]


def test_without_a_display_the_demo_runs_headless_and_says_so():
    names = "DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"
    done = cli("demo", "--frames", 5, env={k: v for k, v in os.environ.items() if k not in names})
    assert "headless" in done.stderr
    assert "Processed 5 frames" in done.stdout


@pytest.mark.parametrize("mode", ["holo", "oct"])
def test_the_demo_paints_a_real_window(mode, display, tmp_path):
    environment = os.environ | {"DISPLAY": display, "QT_QPA_PLATFORM": "xcb"}
    done = cli("demo", mode, "--screenshot", tmp_path / "a.png", env=environment)
    assert done.returncode == 0, done.stderr
    with Image.open(tmp_path / "a.png") as picture:
        assert len(picture.getcolors(1 << 24)) > 200


def test_each_part_can_be_killed_and_restarted_and_every_frame_is_accounted_for(start, tmp_path):
    frames, results = free_endpoint(), free_endpoint()
    np.save(tmp_path / "frame.npy", FRAME)
    send = "send", tmp_path / "frame.npy", "--to", frames, "--loop", "--fps", 300
    run = "run", "holo", "--from", frames, "--publish", results
    sender, pipeline = start(*send), start(*run)
    with Receiver(results) as viewer:
        stream = viewer.receive(120).stamp.stream
        sender.kill()
        sender.wait()
        start(*send)
        wait_until(lambda: viewer.receive(60).stamp.stream != stream)
        pipeline.kill()
        pipeline.wait()
        while viewer.receive(0.2):
            pass
        start(*run, "--record", tmp_path / "a.zarr")
        assert viewer.receive(120) is not None
    with Receiver(results) as viewer:
        seen = [viewer.receive(60) for _ in range(30)]
    wait_until(lambda: logged_frames(tmp_path / "a.zarr"), 120)
    first = Recording(tmp_path / "a.zarr").line(0)
    surplus = [
        r.info["processed"]
        + r.info["dropped"]
        + r.info["rejected"]
        - (r.stamp.sequence - first.sequence + 1)
        for r in seen
    ]
    assert set(surplus) == {first.info["dropped"]}


@pytest.mark.parametrize(
    "command",
    [
        {"do": "configure", "denoise": "model.onnx"},
        {"do": "configure", "background": "secret.npy"},
        {"do": "start_recording", "path": "elsewhere.zarr"},
        "nonsense",
    ],
)
def test_a_peer_cannot_name_a_path(command, driven, tmp_path):
    np.save(tmp_path / "secret.npy", FRAME)
    shutil.copy(WEIGHTS / "wpdnet-fast.onnx", tmp_path / "model.onnx")
    run = driven(denoise="none")
    with chdir(tmp_path), zmq.Context() as context, context.socket(zmq.REQ) as peer:
        peer.connect(run.server.endpoint)
        peer.send_json(command)
        run.run(lambda processed: peer.poll(0))
        assert peer.recv_json()["ok"] is False
    assert (run.report()["settings"], run.report()["recordings"]) == ({"denoise": "none"}, [])


def test_commands_can_have_an_endpoint_of_their_own(start):
    frames, control = free_endpoint(), free_endpoint()
    start("run", "phase", "--from", frames, "--control", control, "--denoise", "none")
    with closing(ControlClient(control, control, Access())) as client:
        client.send("find_carrier")
        assert client.answer(120) == "The mode phase has no find_carrier."


@pytest.mark.parametrize("fault", ["--phase-range", "sender failed"])
def test_a_lossless_run_that_cannot_be_complete_exits_with_the_reason(fault, start, tmp_path):
    endpoint, folder = free_endpoint(), tmp_path / "frames"
    folder.mkdir()
    for index in range(10):
        twelve_bits = np.arange(4096, dtype=np.uint16).reshape(64, 64) * (index > 0)
        Image.fromarray(twelve_bits * (16 if "sender" in fault else 1)).save(
            folder / f"{index}.png"
        )
    if "sender" in fault:
        (folder / "9.png").write_bytes((folder / "9.png").read_bytes()[:80])
    start("send", folder, "--to", endpoint, "--lossless")
    done = cli("run", "phase", "--from", endpoint, "--lossless", "--denoise", "none", timeout_s=90)
    assert done.returncode == 1
    assert fault in done.stderr


def test_a_run_that_fails_at_once_leaves_its_recording_name_free(start, tmp_path):
    np.save(tmp_path / "degrees.npy", np.full((20, 20), 170.0))
    start("send", tmp_path / "degrees.npy", "--loop", "--to", frames := free_endpoint())
    done = cli("run", "phase", "--from", frames, "--record", tmp_path / "a.zarr")
    assert "--phase-range" in done.stderr
    assert not (tmp_path / "a.zarr").exists()
