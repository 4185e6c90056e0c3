import json
import subprocess
import sys
from contextlib import closing, suppress

import numpy as np
import pytest
from support import wait_until

from fringeline import FringelineError, Receiver, Sender
from fringeline.acquire.stream.access import Access, Keys
from fringeline.acquire.stream.control import ControlClient, ControlServer
from fringeline.acquire.stream.endpoints import ANY_PORT


@pytest.fixture
def keys(tmp_path):
    """The lab's file, and a stranger's who knows the listener but is no allowed caller."""
    lab, stranger = tmp_path / "lab.key", tmp_path / "stranger.key"
    Keys.create(lab)
    Keys.create(stranger)
    stranger.write_text(json.dumps(vars(Keys.read(lab)) | {"caller": Keys.read(stranger).caller}))
    return lab, stranger


@pytest.mark.parametrize("lossless", [False, True])
def test_only_a_peer_with_the_keys_gets_frames(keys, lossless):
    with Sender(ANY_PORT, keys=keys[0], lossless=lossless) as sender:
        with (
            Receiver(sender.endpoint, lossless=lossless) as plain,
            Receiver(sender.endpoint, keys=keys[1], lossless=lossless) as stranger,
        ):
            assert not sender.wait_for_receiver(0.5)
            with Receiver(sender.endpoint, keys=keys[0], lossless=lossless) as ours:
                assert sender.wait_for_receiver(10)
                sender.send(np.eye(3))
                assert ours.receive(10) is not None
        assert plain.counts.received == stranger.counts.received == 0


def test_keys_need_no_event_loop(keys):
    """The one that Windows has by default cannot watch a ZeroMQ socket."""
    program = """
import asyncio, sys, fringeline
asyncio.new_event_loop = sys.modules["tornado"] = None
with fringeline.Sender("tcp://127.0.0.1:*", keys=sys.argv[1]) as sender:
    with fringeline.Receiver(sender.endpoint, keys=sys.argv[1]):
        assert sender.wait_for_receiver(10)
"""
    subprocess.run([sys.executable, "-c", program, keys[0]], check=True, timeout=60)


def test_only_a_peer_with_the_keys_can_steer(keys):
    with closing(ControlServer(ANY_PORT, Access.of(keys[0]))) as server:
        clients = []
        for key, action in ((None, "spectrum"), (keys[1], "spectrum"), (keys[0], "find_carrier")):
            clients.append(ControlClient(ANY_PORT, server.endpoint, Access.of(key)))
            with suppress(FringelineError):  # a stranger may have been hung up on already
                clients[-1].send(action)
        heard = wait_until(server.take)
        server.answer()
        assert (clients[2].answer(10), clients[1].answer(0.3), server.take()) == ("", None, None)
        for client in clients:
            client.close()
    assert heard.do == "find_carrier"


def test_a_key_file_is_private_and_never_replaced(keys):
    assert keys[0].stat().st_mode & 0o777 == 0o600
    with pytest.raises(FileExistsError):
        Keys.create(keys[0])


@pytest.mark.parametrize("host", ["*", "0.0.0.0", "[::]", "eth0", "127.0.0.1.example"])
def test_listening_beyond_loopback_needs_keys_or_consent(host, keys):
    with pytest.raises(FringelineError, match="--keys"):
        Access().check(f"tcp://{host}:5555")
    Access(insecure=True).check(f"tcp://{host}:5555")
    Access.of(keys[0]).check(f"tcp://{host}:5555")
