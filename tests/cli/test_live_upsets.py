"""A live run's results never stop, and every frame is accounted for."""

import json
import random
import signal
from contextlib import ExitStack, closing

import zmq
from support import bump, wait_until

from fringeline import Receiver, Sender
from fringeline.acquire.stream.access import Access
from fringeline.acquire.stream.control import ControlClient
from fringeline.acquire.stream.endpoints import ANY_PORT, free_endpoint
from fringeline.simulate.holograms import hologram

SHAPES = (64, 80), (256, 256), (200, 640), (1024, 1024)
ACTIONS = "take_reference", "find_carrier", "start_recording", "stop_recording", "spectrum"
CHANGES = [
    *({"denoise": name} for name in ("none", "sincos", "wpdnet-fast", "fen2n-fast")),
    *({"unwrap": name} for name in ("auto", "herraez", "pix2pix", "none", "nonsense")),
    {"refocus_um": 20, "wavelength_nm": 633, "pixel_um": 2},
    {"pixel_um": -1},
]
COMMANDS = [{"do": do} for do in ACTIONS] + [{"do": "configure", **each} for each in CHANGES]


def test_results_go_on_through_random_sizes_subscribers_and_commands(start, tmp_path):
    chance, frames = random.Random(11), [hologram(bump(shape)) for shape in SHAPES]
    results, report, frame = free_endpoint(), tmp_path / "report.json", frames[1]
    with ExitStack() as stack:
        sender = stack.enter_context(Sender(ANY_PORT))
        viewer = stack.enter_context(Receiver(results))
        context, others = stack.enter_context(zmq.Context()), []
        stack.callback(lambda: [other.close() for other in others])
        ends = "--from", sender.endpoint, "--publish", results
        run = start("run", "holo", *ends, "--report", report, cwd=tmp_path)
        assert sender.wait_for_receiver(120)
        announced = wait_until(lambda: sender.send(frame) or viewer.receive(0.5)).info["control"]
        control = stack.enter_context(closing(ControlClient(results, announced, Access())))
        for _ in range(120):
            match chance.choice(("size", "size", "join", "leave", "command", "command", "restart")):
                case "size":
                    frame = chance.choice(frames)
                case "join":
                    others.append(other := context.socket(zmq.SUB))
                    other.linger, other.rcvhwm = 0, 1
                    other.subscribe(chance.choice((b"", b"camera", b"{")))
                    other.connect(chance.choice((results, sender.endpoint)))
                case "leave" if others:
                    others.pop(chance.randrange(len(others))).close()
                case "command":
                    control.send(**chance.choice(COMMANDS))
                    assert control.answer(60) is not None
                case "restart":
                    sender.restart()
            for _ in range(chance.choice((1, 1, 3, 40))):
                sender.send(frame, copy=False)
            assert any(comes_out(sender, viewer, frame) for _ in range(30)), run.output()
        run.send_signal(signal.SIGINT)
        assert run.wait(30) == 0, run.output()
    figures = json.loads(report.read_text())
    assert figures["processed"] + figures["dropped"] + figures["rejected"] == sender.sent


def comes_out(sender, viewer, frame):
    sender.send(frame, time_ns=(mark := 1 + sender.sent))
    while result := viewer.receive(1):
        if result.stamp.time_ns == mark:
            return True
    return False
