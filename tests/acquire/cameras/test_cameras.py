"""The makers' simulated cameras. None of them is looked for on a network."""

import logging
import shutil
import signal
import threading
import time
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import cli, wait_until

from fringeline import FringelineError, Receiver
from fringeline.acquire.cameras import (
    CameraSettings,
    basler,
    features,
    frames,
    genicam,
    micromanager,
    open_camera,
)
from fringeline.acquire.stream.endpoints import free_endpoint

CAMERAS = ["micromanager:demo", "basler:demo", "genicam:demo"]
# The SWIG bindings of all three libraries warn as they load.
pytestmark = pytest.mark.filterwarnings("ignore:builtin type .* has no __module__")


def camera(source, **settings):
    kind, _, which = source.partition(":")
    return open_camera(kind, which, CameraSettings(**settings))


def first_frame(source, **settings):
    with camera(source, **settings) as stream:
        return next(stream)[0]


@pytest.fixture
def emulator(monkeypatch):
    """Basler's emulator forgets its settings, so `preset` is written just before it is opened."""
    from pypylon import pylon

    class Camera(pylon.InstantCamera):
        def Open(self):
            super().Open()
            for name, value in emulator.preset.items():
                getattr(self, name).Value = value
            emulator.before = emulator.read(self)
            self.Close()
            super().Open()
            emulator.camera = self

        def DestroyDevice(self):
            emulator.after = emulator.read(self)
            super().DestroyDevice()

    class emulator:
        preset = {}  # noqa: RUF012

        def read(camera):
            names = "TriggerSelector TriggerMode TriggerSource AcquisitionMode PixelFormat Width"
            names += " Height OffsetX OffsetY ExposureAuto ExposureTime GainAuto Gain"
            return {name: getattr(camera, name).Value for name in names.split()}

    monkeypatch.setattr(pylon, "InstantCamera", Camera)
    return emulator


@pytest.fixture
def core(monkeypatch):
    """The Micro-Manager core that the next camera uses."""
    monkeypatch.setenv("PYMM_SIGNALS_BACKEND", "psygnal")
    import pymmcore_plus

    made = pymmcore_plus.CMMCorePlus()
    monkeypatch.setattr(pymmcore_plus, "CMMCorePlus", lambda: made)
    return made


@pytest.mark.parametrize(
    ("source", "options", "shape"),
    [
        ("micromanager:demo", "--exposure-ms 5 --gain 2 --roi 16 8 128 64", (64, 128)),
        ("basler:demo", "--exposure-ms 5 --gain 2 --roi 16 8 128 64", (64, 128)),
        ("genicam:demo", "--roi 0 0 128 100", (100, 128)),
    ],
)
def test_the_makers_simulated_camera_streams_its_region(source, options, shape, start):
    endpoint = free_endpoint()
    options = *options.split(), "--trigger", "off", "--frames", 5, "--lossless"
    sender = start("send", source, "--to", endpoint, *options)
    with Receiver(endpoint, lossless=True) as receiver:
        received = list(iter(lambda: receiver.receive(60), None))
    assert sender.wait(30) == 0, sender.output()
    assert [frame.pixels.shape for frame in received] == [shape] * 5
    assert all(frame.pixels.std() > 0 for frame in received)
    assert ("Gain is" in sender.output()) == ("--gain" in options)


@pytest.mark.parametrize("source", CAMERAS)
def test_a_region_off_the_sensor_is_named(source):
    done = cli("send", source, "--to", free_endpoint(), "--roi", 0, 0, 9000, 64)
    assert done.returncode == 1
    assert "does not lie on the sensor" in done.stderr


def test_camera_options_are_refused_for_other_sources():
    assert "are for cameras" in cli("send", "simulator:holo", "--gain", 0).stderr


@pytest.mark.parametrize(
    ("source", "settings", "message"),
    [
        ("basler:demo", {"gain": 900}, "Gain goes from 0 to 48, not 900"),
        ("basler:demo", {"gain": float("nan")}, "not nan"),
        ("basler:demo", {"trigger": "Line9"}, "takes Line1, Line2"),
        ("basler:demo", {"trigger": "Software"}, "takes Line1, Line2"),
        ("basler:demo", {"channel": 1}, "no channel 1"),
        ("micromanager:demo", {"gain": 900}, "Gain goes from -5 to 8"),
        ("micromanager:demo", {"trigger": "Line1"}, "no trigger input"),
        ("genicam:demo", {"exposure_ms": 1}, "no ExposureTime"),
        ("genicam:demo", {"gain": 1}, "no Gain"),
        ("genicam:demo", {"trigger": "Line1"}, "no trigger input"),
        ("genicam:demo", {"roi": (8, 0, 100, 100)}, "no OffsetX"),
        ("genicam:demo", {"roi": (0, 0, 64, 100)}, "Width goes from 100 to 800"),
        ("genicam:demo", {"channel": 3}, "no channel 3"),
        ("genicam:demo:7", {}, "serial numbers 0, 1, 2"),
        ("genicam:", {}, "Give genicam:PRODUCER.cti"),
        (r"genicam:C:\maker\missing.cti:12", {}, r"C:.maker.missing\.cti does not exist"),
    ],
)
def test_what_a_camera_cannot_do_is_named(source, settings, message):
    with pytest.raises(FringelineError, match=message):
        first_frame(source, **settings)


@pytest.mark.parametrize("settings", [{}, {"roi": (0, 0, 64, 64), "gain": 3, "trigger": "Line9"}])
def test_a_camera_is_left_as_it_was_found_and_after_a_refusal_too(settings, emulator):
    emulator.preset = {"TriggerMode": "On", "TriggerSource": "Line2", "OffsetX": 16}
    emulator.preset |= {"GainAuto": "Continuous", "PixelFormat": "Mono12"}
    if settings:
        with pytest.raises(FringelineError, match="Line9"):
            first_frame("basler:demo", **settings)
    else:
        with camera("basler:demo"):
            streaming = emulator.before | {"AcquisitionMode": "Continuous"}
            assert emulator.read(emulator.camera) == streaming
    assert emulator.after == emulator.before


def test_what_is_asked_for_is_set_and_no_longer_automatic(emulator):
    emulator.preset = {"ExposureAuto": "Continuous", "GainAuto": "Continuous"}
    with camera("basler:demo", exposure_ms=2.5, gain=6, trigger="line2"):
        pass
    asked = {"ExposureTime": 2500, "Gain": pytest.approx(6, abs=0.1), "TriggerSource": "Line2"}
    implied = {"ExposureAuto": "Off", "GainAuto": "Off", "TriggerMode": "On"}
    assert emulator.after == emulator.before | asked | implied


def test_older_cameras_are_set_by_their_older_names(emulator, monkeypatch):
    def older(lookup, *rest):
        hidden = {"ExposureTime": "Missing", "Gain": "Missing"}
        return features.Features(lambda name: lookup(hidden.get(name, name)), *rest)

    monkeypatch.setattr(basler, "Features", older)
    with camera("basler:demo", exposure_ms=3, gain=300):
        assert (emulator.camera.ExposureTimeAbs.Value, emulator.camera.GainRaw.Value) == (3000, 300)
    with pytest.raises(FringelineError, match="GainRaw goes in steps of 1"):
        first_frame("basler:demo", gain=300.5)


def test_a_triggered_camera_is_waited_for_and_trigger_off_frees_it(emulator, monkeypatch):
    emulator.preset = {"TriggerMode": "On"}
    assert first_frame("basler:demo", trigger="off").size
    monkeypatch.setattr(frames, "PATIENCE_S", 0)
    polls, poll = [], basler._poll

    def fire_late(*arguments):
        if len(polls) == 5:
            emulator.camera.ExecuteSoftwareTrigger()
        polls.append(poll(*arguments))
        return polls[-1]

    monkeypatch.setattr(basler, "_poll", fire_late)
    assert first_frame("basler:demo").size
    assert polls[:5] == [None] * 5


@pytest.mark.parametrize("arguments", [("basler:demo", "--trigger", "Line1"), ("genicam:demo",)])
def test_ctrl_c_ends_a_camera_that_waits_or_runs(arguments, start):
    endpoint = free_endpoint()
    sender = start("send", *arguments, "--to", endpoint)
    with Receiver(endpoint) as receiver:
        wait_until(lambda: receiver.receive(0.1) or "waits for a trigger" in sender.output(), 60)
        sender.send_signal(signal.SIGINT)
        assert sender.wait(10) == 0, sender.output()
    assert sender.output().endswith(" frames.\n")


def test_ctrl_c_inside_a_binding_is_still_ctrl_c(monkeypatch):
    def poll(*_):
        raise SystemError("returned a result with an exception set") from KeyboardInterrupt()

    monkeypatch.setattr(basler, "_poll", poll)
    with pytest.raises(KeyboardInterrupt):
        first_frame("basler:demo")


@pytest.mark.parametrize("form", ["RGB8Packed", "BGR8Packed", "BGRA8Packed"])
def test_each_colour_is_the_one_that_the_camera_saw(form, emulator, rng, tmp_path):
    scene = rng.integers(0, 256, (32, 48, 3), np.uint8)
    Image.fromarray(scene).save(tmp_path / "scene.png")
    emulator.preset = {"TestImageSelector": "Off", "ImageFileMode": "On", "PixelFormat": form}
    emulator.preset |= {"ImageFilename": str(tmp_path / "scene.png"), "Width": 48, "Height": 32}
    seen = [first_frame("basler:demo", channel=channel) for channel in range(3)]
    np.testing.assert_array_equal(np.stack(seen, -1), scene)
    with pytest.raises(FringelineError, match="--channel"):
        first_frame("basler:demo")


def test_every_format_of_the_emulator_gives_frames(emulator):
    with camera("basler:demo"):
        forms = emulator.camera.PixelFormat.Symbolics
    assert len(forms) > 5
    for form in forms:
        emulator.preset = {"PixelFormat": form, "Width": 64, "Height": 32}
        frame = first_frame("basler:demo", channel=0)
        assert frame.shape == ((16, 32) if "Bayer" in form else (32, 64))
        assert frame.dtype == (np.uint8 if "8" in form else np.uint16)


def test_baslers_incomplete_frames_are_counted_once(emulator):
    with camera("basler:demo", roi=(0, 0, 64, 64), exposure_ms=1) as stream:
        next(stream)
        emulator.camera.ForceFailedBufferCount.Value = 3
        emulator.camera.ForceFailedBuffer.Execute()
        assert sum(lost for _, lost in islice(stream, 30)) == 3


def test_frames_that_a_producer_drops_in_a_stall_are_counted(monkeypatch):
    monkeypatch.setattr(genicam, "_BUFFERS", 3)
    with camera("genicam:demo") as stream:  # 20 frames a second
        kept, _ = next(stream)
        copy, began = kept.copy(), time.monotonic()
        time.sleep(1)
        lost = sum(lost for _, lost in islice(stream, 6))
        assert 5 <= lost <= (time.monotonic() - began) * 20 + 3
    np.testing.assert_array_equal(kept, copy)  # its buffer has been filled again since


def test_a_producers_incomplete_frames_are_counted_without_frame_numbers(monkeypatch):
    from genicam import gentl

    whole = iter([False, True, False, False, True, True])
    monkeypatch.setattr(gentl.Buffer, "is_complete", lambda buffer: next(whole))
    monkeypatch.setattr(gentl.Buffer, "frame_id", 0)
    with camera("genicam:demo") as stream:
        assert [lost for _, lost in islice(stream, 3)] == [1, 2, 0]


def test_only_the_named_producer_is_loaded_and_a_serial_chooses(tmp_path, monkeypatch):
    from genicam import gentl

    for name in ("named.cti", "other.cti"):
        shutil.copy(Path(gentl.__file__).with_name("viky.cti"), tmp_path / name)
    monkeypatch.setenv("GENICAM_GENTL64_PATH", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    with pytest.raises(FringelineError, match="Choose one"):
        first_frame("genicam:named.cti")
    for serial in range(3):  # each shows a red, a green or a blue ball on white
        with camera(f"genicam:named.cti:{serial}", channel=serial) as stream:
            assert next(stream)[0].min() == 255
            if (maps := Path("/proc/self/maps")).exists():
                assert "named.cti" in maps.read_text()
                assert "other.cti" not in maps.read_text()


def test_a_file_that_is_no_producer_gives_one_line(tmp_path):
    (tmp_path / "bad.cti").write_text("no library")
    done = cli("send", f"genicam:{tmp_path / 'bad.cti'}", "--to", free_endpoint())
    assert done.returncode == 1
    assert done.stderr.startswith("fringeline: bad.cti finds no camera. ")
    assert done.stderr.count("\n") == 1


def test_frames_that_overflow_micro_managers_buffer_are_counted(core):
    core.setCircularBufferMemoryFootprint(2)  # megabytes: four frames
    with camera("micromanager:demo", exposure_ms=1) as stream:
        next(stream)
        since = wait_until(lambda: newest_number(core))
        wait_until(lambda: newest_number(core) > since + 20)
        assert next(stream)[1] >= 16
        core.stopSequenceAcquisition()
        with pytest.raises(FringelineError, match="has stopped"):
            list(stream)


def newest_number(core):
    try:
        return int(core.getLastImageAndMD()[1]["ImageNumber"])
    except IndexError:
        return 0


GENICAM_LIKE = {"Trigger Mode": ("Off", "On"), "Trigger Source": ("Line0", "Off", "Software")}


@pytest.mark.parametrize(
    ("offered", "wanted", "written"),
    [
        (GENICAM_LIKE, "line0", {"Trigger Source": "Line0", "Trigger Mode": "On"}),
        (GENICAM_LIKE, "off", {"Trigger Mode": "Off"}),
        ({"TRIGGER SOURCE": ("EXTERNAL", "INTERNAL")}, "external", {"TRIGGER SOURCE": "EXTERNAL"}),
        ({"TriggerMode": ("Edge", "Internal Trigger")}, "off", {"TriggerMode": "Internal Trigger"}),
    ],
)
def test_an_adapters_own_trigger_properties_are_found(offered, wanted, written):
    """The demo camera has no trigger, so this is a stand-in for the core."""
    seen = {}

    class Core:
        getCameraDevice = staticmethod(lambda: "Camera")
        getDevicePropertyNames = staticmethod(lambda camera: ["Binning", *offered])
        isPropertyReadOnly = staticmethod(lambda camera, name: False)
        getAllowedPropertyValues = staticmethod(lambda camera, name: offered[name])
        setProperty = staticmethod(lambda camera, name, value: seen.update({name: value}))

    micromanager._set_trigger(Core, wanted)
    assert seen == written


@pytest.mark.parametrize(
    ("numbers", "skips_zero", "lost"),
    [
        ([7, 8, 12], False, [0, 0, 3]),
        ([65534, 65535, 1, 2], True, [0, 0, 0, 0]),
        ([65533, 3], True, [0, 4]),
        ([65535, 0, 1], False, [0, 0, 0]),
        ([65535, 65537], True, [0, 1]),
        ([2**32 - 2, 1], False, [0, 2]),
        ([2**64 - 1, 0], False, [0, 0]),
        ([65534, "cut", "cut", 3], True, [0, 3]),
        ([None, "cut", None], False, [0, 1]),
        ([0, 0, 0], True, [0, 0, 0]),
    ],
)
def test_losses_are_counted_across_a_wrap_of_the_counter(numbers, skips_zero, lost):
    grabs = (frames.Grab(None) if n == "cut" else frames.Grab(np.eye(2), n) for n in numbers)

    def gap(last, number):
        return frames.wrapping_gap(last, number, skips_zero)

    stream = frames.counted(grabs.__next__, gap, frames.Timing(), None)
    assert [count for _, count in islice(stream, len(lost))] == lost


@pytest.mark.parametrize("gap", [frames.wrapping_gap, micromanager._gap])
def test_a_counter_that_begins_again_is_a_loss_of_unknown_size(gap, caplog):
    grabs = (frames.Grab(np.eye(2), number) for number in (500, 0))
    stream = frames.counted(grabs.__next__, gap, frames.Timing(), None)
    with caplog.at_level(logging.WARNING):
        assert [count for _, count in islice(stream, 2)] == [0, 1]
    assert "began again" in caplog.text


@pytest.mark.parametrize(("grab", "said"), [(None, "no frames"), (frames.Grab(None), "incomplete")])
def test_a_free_running_camera_that_falls_silent_is_an_error(grab, said, monkeypatch):
    monkeypatch.setattr(frames, "PATIENCE_S", 0.01)
    with pytest.raises(FringelineError, match=said):
        next(frames.counted(lambda: grab, frames.wrapping_gap, frames.Timing(), None))


def test_micro_manager_calls_no_python_from_its_own_thread(core):
    # Such a call aborts the process if it comes while Python exits.
    events = []
    for name in ("systemConfigurationLoaded", "propertyChanged", "propertiesChanged"):
        getattr(core.events, name).connect(lambda *_: events.append(threading.get_ident()))
    with open_camera("micromanager", "demo", CameraSettings(exposure_ms=2)) as stream:
        list(islice(stream, 3))
    assert set(events) <= {threading.get_ident()}
