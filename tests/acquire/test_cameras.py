import pytest
from support import cli

from fringeline import Receiver
from fringeline.acquire.endpoints import free_endpoint

CAMERAS = ["micromanager:demo", "basler:demo"]


@pytest.mark.parametrize("camera", CAMERAS)
def test_the_makers_simulated_camera_streams_its_region(camera, start):
    endpoint = free_endpoint()
    options = "--exposure-ms", 5, "--roi", 16, 8, 128, 64, "--frames", 5, "--lossless"
    sender = start("send", camera, "--to", endpoint, *options)
    with Receiver(endpoint, lossless=True) as receiver:
        frames = list(iter(lambda: receiver.receive(60), None))
    assert sender.wait(30) == 0, sender.output()
    assert [frame.pixels.shape for frame in frames] == [(64, 128)] * 5
    assert all(frame.pixels.std() > 0 for frame in frames)


@pytest.mark.parametrize("camera", CAMERAS)
def test_a_region_off_the_sensor_is_named(camera):
    done = cli("send", camera, "--to", free_endpoint(), "--roi", 0, 0, 9000, 64)
    assert done.returncode == 1
    assert "does not lie on the sensor" in done.stderr
