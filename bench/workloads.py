"""What `wide.py` times: every mode, denoiser, unwrapper and feature, on small and large frames."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import peers
from common import DATA

from fringeline.acquire.files import open_stack
from fringeline.pipeline.mode import simulated_frames
from fringeline.simulate import noise, plate, surfaces

Frames = Callable[[], list[np.ndarray]]
FRAMES = 4


@dataclass(frozen=True)
class Workload:
    name: str
    mode: str
    frames: Frames
    settings: dict = field(default_factory=dict)
    most_units: float | None = None  # the target, in FFTs of the frame
    peer: peers.Peer | None = None


def simulated(mode: str, *shape: int) -> Frames:
    return partial(simulated_frames, mode, shape, FRAMES)


def eight_bits(*shape: int) -> Frames:
    return lambda: [(frame >> 4).astype(np.uint8) for frame in simulated("holo", *shape)()]


def noisy(side: int, sigma: float = 1.122) -> Frames:
    """The curved set; by default at 0 dB."""

    def frames() -> list[np.ndarray]:
        rng = np.random.default_rng(0)
        truth = surfaces.curved(rng, (side, side))
        return [noise.gaussian(rng, truth, sigma) for _ in range(FRAMES)]

    return frames


def real(*names: str) -> Frames:
    def frames() -> list[np.ndarray]:
        paths = [DATA / name for name in names]
        return [next(iter(open_stack(path))) for path in paths if path.exists()]

    return frames


def real_spectra(lines: int) -> Frames:
    def frames() -> list[np.ndarray]:
        if not (path := DATA / "oct/spectra/volume.npz").exists():
            return []
        spectra = np.load(path)["spectra"].reshape(-1, 1024)
        return list(spectra[: len(spectra) // lines * lines].reshape(-1, lines, 1024)[:FRAMES])

    return frames


def _holograms() -> Iterator[Workload]:
    holo = partial(Workload, mode="holo", peer=peers.hologram)
    yield holo("holo 2048x2448, 8 bits", frames=eight_bits(2048, 2448), most_units=1.1)
    yield holo("holo 3000x4000", frames=simulated("holo", 3000, 4000), most_units=1.0)
    yield holo("holo paper fibres", frames=real("holo/tissue_paper_oa.tif"), most_units=6)
    for shape in ((256, 256), (1024, 1024), (1216, 1936)):
        yield holo("holo {}x{}".format(*shape), frames=simulated("holo", *shape))
    for name, file in (
        ("paramecium", "paramecium_oa_oof.tif"),
        ("blood cells", "RBC.jpg"),
        ("star", "star-target.png"),
        ("fly", "holonotele_fly-resize.png"),
        ("telescope mirror", "Image197.jpg"),
        ("cell", "hologram_cell_curved_bg.jpg"),
    ):
        yield holo(f"holo {name}", frames=real(f"holo/{file}"))
    optics = {"wavelength_nm": 633, "pixel_um": 0.2}
    boxes = {f"r{n}": {"box": [100 * n, 100 * n, 200, 200]} for n in range(8)}
    for name, settings in {
        "reference": {"reference": "first"},
        "flatten": {"flatten": "curvature"},
        "refocus": optics | {"refocus_um": 20},
        "regions": optics | {"regions": boxes, "zero": "r0", "geometry": "reflection"},
        "zernike": optics | {"zernike": 15, "geometry": "reflection"},
    }.items():
        yield Workload(f"holo with {name}", "holo", simulated("holo", 1024, 1024), settings)
    fresnel = {"wavelength_nm": plate.WAVELENGTH_NM, "pixel_um": plate.PIXEL_UM}
    fresnel |= {"refocus_um": -plate.DISTANCE_UM, "reference": "first"}
    yield Workload("holo Fresnel", "holo", lambda: plate.deformation(None, 96)[:FRAMES], fresnel)
    yield Workload("steps 512x512", "steps", simulated("steps", 512, 512))


def _phases() -> Iterator[Workload]:
    phase = partial(Workload, mode="phase", peer=peers.unwrap)
    yield phase("phase 1024x1024, 0 dB", frames=noisy(1024), most_units=11)
    yield phase("phase 256x256", frames=simulated("phase", 256, 256))
    yield phase("phase 64x64", frames=simulated("phase", 64, 64))
    shearograms = sorted(path.name for path in (DATA / "phase").glob("*.png"))
    yield phase("phase shearogram", frames=real(*(f"phase/{name}" for name in shearograms[:1])))
    for name in ("wpdnet", "sincos", "none"):
        yield phase(f"phase denoise {name}", frames=noisy(512, 0.7), settings={"denoise": name})
    for name in ("herraez", "costantini", "least-squares"):
        settings = {"denoise": "none", "unwrap": name}
        peer = peers.flow if name == "costantini" else peers.unwrap
        yield phase(f"phase unwrap {name}", frames=noisy(512, 0.7), settings=settings, peer=peer)
    settings = {"unwrap": "pix2pix", "speckle_sigma": 4.5}
    yield Workload("phase unwrap pix2pix", "phase", noisy(512), settings)


def _scans() -> Iterator[Workload]:
    scan = partial(Workload, mode="oct", peer=peers.non_local_means)
    yield scan("oct 1024x1000", frames=simulated("oct", 1024, 1000), most_units=4.5)
    yield scan("oct 512x512", frames=simulated("oct", 512, 512))
    yield scan("oct 200x128", frames=simulated("oct", 200, 128))
    yield scan("oct skin", frames=real("oct/skin/backhand_relaxed.png"))
    yield scan("oct phantom", frames=real("oct/phantom/thin_rel_001.png"))
    yield scan("oct streaks", frames=real("oct/streaks.tif"))
    for name, settings in {
        "denoise fen2n": {"denoise": "fen2n"},
        "with repeats": {"repeats": 4},
        "with a volume": {"bscans_per_volume": 64, "slab_from": "surface", "slab": (15, 90)},
    }.items():
        yield Workload(f"oct {name}", "oct", simulated("oct", 512, 512), settings)
    calibrated = {"calibration": str(DATA / "oct/spectra/calib.json")}
    yield Workload("spectra real 1000x1024", "spectra", real_spectra(1000), calibrated, 8)
    yield Workload("spectra real 100x1024", "spectra", real_spectra(100), calibrated)
    yield Workload("spectra 1000x2048", "spectra", simulated("spectra", 1000, 2048))
    yield Workload("spectra 512x1024", "spectra", simulated("spectra", 512, 1024))
    repeats = {"repeats": 4}
    yield Workload("spectra with Doppler", "spectra", simulated("spectra", 512, 1024), repeats)


def _changed(frames: Frames, change: Callable[[np.ndarray], np.ndarray]) -> Frames:
    return lambda: [change(frame) for frame in frames()]


def _in_a_pupil(phase: np.ndarray) -> np.ndarray:
    y, x = np.indices(phase.shape) / len(phase) - 0.5
    return np.where(np.hypot(y, x) < 0.48, phase, np.float32(np.nan))


def _awkward() -> Iterator[Workload]:
    """Prime sides, other types, holes and extreme shapes, where a fast path may not apply."""
    holo, scan = simulated("holo", 1024, 1024), simulated("oct", 496, 768)
    for name, mode, frames in (
        ("1009x1361", "holo", simulated("holo", 1009, 1361)),
        ("128x4096", "holo", simulated("holo", 128, 4096)),
        ("float64", "holo", _changed(holo, lambda f: f.astype(float))),
        ("int32", "holo", _changed(holo, lambda f: f.astype(np.int32))),
        ("clipped", "holo", _changed(holo, lambda f: (2 * f).clip(0, 4095))),
        ("in a pupil", "phase", _changed(noisy(512, 0.7), _in_a_pupil)),
        ("complex", "phase", _changed(noisy(512, 0.7), lambda f: np.exp(1j * f))),
        ("pure noise", "phase", noisy(512, 3)),
        ("linear", "oct", _changed(scan, lambda f: 10 ** (f.astype("f4") / 50))),
        ("padded", "oct", _changed(scan, lambda f: np.pad(f, 24))),
        ("2048x100", "oct", simulated("oct", 2048, 100)),
        ("500x1664", "spectra", simulated("spectra", 500, 1664)),
        ("500x1153", "spectra", simulated("spectra", 500, 1153)),
        ("256x4096", "spectra", simulated("spectra", 256, 4096)),
    ):
        yield Workload(f"awkward {mode} {name}", mode, frames)


def _instruments() -> Iterator[Workload]:
    """Common cameras and scanners, and real frames that the other groups leave out."""
    fresnel = {"wavelength_nm": 632.8, "pixel_um": 6.8, "refocus_um": 1.13e6}
    for name, mode, frames, settings in (
        ("480x640", "holo", eight_bits(480, 640), {}),
        ("1080x1440", "holo", eight_bits(1080, 1440), {}),
        ("cells at 50x", "holo", real("holo/RBCnotele50x.tiff"), {}),
        ("die", "holo", real("fresnel/die.bmp"), fresnel),
        ("lens", "steps", real(*(f"steps/lens/I{n}_Fresnel_Lens.bmp" for n in range(4))), {}),
        ("shearogram", "phase", real("phase/sample_stripes1.png"), {}),
        ("496x1536", "oct", simulated("oct", 496, 1536), {}),
        (
            "thumb",
            "oct",
            real("oct/skin/thumb_relaxed_276.png", "oct/skin/thumb_relaxed_277.png"),
            {},
        ),
    ):
        yield Workload(f"instrument {mode} {name}", mode, frames, settings)


def _options() -> Iterator[Workload]:
    """Settings that add a stage or leave the usual path, and frames that hold little."""
    holo, scan = simulated("holo", 1200, 1600), simulated("oct", 640, 500)
    spectra, optics = simulated("spectra", 400, 2048), {"wavelength_nm": 532, "pixel_um": 0.3}
    layer = {"depth_um": 4, "pixel_um": 10, "regions": {"a": {"box": [50, 0, 400, 600]}}}
    for name, mode, frames, settings in (
        ("mask", "holo", holo, {"mask": {"ellipse": [300, 100, 1000, 1000]}}),
        ("height", "holo", holo, optics | {"geometry": "reflection", "sign": "auto"}),
        ("stated noise", "holo", holo, {"noise_rad": 0.3}),
        ("blocked", "holo", _changed(holo, lambda f: f % 7), {}),
        ("degrees", "phase", _changed(noisy(600, 0.5), np.degrees), {"phase_unit": "degrees"}),
        ("layer", "oct", scan, layer),
        ("bidirectional", "oct", scan, {"bidirectional": True}),
        ("sinusoidal", "oct", scan, {"scan_shape": "sinusoidal"}),
        ("half strength", "oct", scan, {"denoise_strength": 0.5}),
        ("zero padding", "spectra", spectra, {"zero_padding": 2}),
        ("depth range", "spectra", spectra, {"depth_range": (20, 420)}),
    ):
        yield Workload(f"option {mode} {name}", mode, frames, settings)


def _dim(frame: np.ndarray) -> np.ndarray:
    return np.random.default_rng(int(frame.sum())).poisson(frame / 400).astype(np.uint8)


def _with_holes(frame: np.ndarray) -> np.ndarray:
    dead = np.random.default_rng(0).random(frame.shape) < 0.01
    return np.where(dead, np.float32(np.nan), frame.astype(np.float32))


def _poor() -> Iterator[Workload]:
    """Frames that are dim, holed, coarsely rounded or stored in another order."""
    holo, phase = simulated("holo", 960, 1280), noisy(480, 0.5)
    scan, spectra = simulated("oct", 496, 512), simulated("spectra", 300, 1536)
    for name, mode, frames, change in (
        ("dim", "holo", holo, _dim),
        ("holes", "holo", holo, _with_holes),
        ("big-endian", "holo", holo, lambda f: f.astype(">u2")),
        ("holes", "phase", phase, _with_holes),
        ("8 bits", "phase", phase, lambda f: ((f / np.pi + 1) * 127.5).round().astype(np.uint8)),
        ("enlarged", "phase", phase, lambda f: f.repeat(2, 0).repeat(2, 1)),
        ("holes", "oct", scan, _with_holes),
        ("black air", "oct", scan, lambda f: np.maximum(f, np.median(f).astype(f.dtype))),
        ("dense", "oct", scan, lambda f: f.repeat(4, 1)),
        ("holes", "spectra", spectra, _with_holes),
        ("float64", "spectra", spectra, lambda f: f.astype(float)),
    ):
        yield Workload(f"poor {mode} {name}", mode, _changed(frames, change))


_GROUPS = _holograms, _phases, _scans, _awkward, _instruments, _options, _poor
WORKLOADS = tuple(workload for group in _GROUPS for workload in group())
