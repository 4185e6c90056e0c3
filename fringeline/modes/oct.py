"""The stages of the modes `oct` and `spectra`."""

import numpy as np

from fringeline.common.arrays import Float
from fringeline.common.errors import FrameError, FringelineError
from fringeline.engine.network import Network
from fringeline.pipeline.settings import Settings
from fringeline.pipeline.stage import Work
from fringeline.preprocess.oct.edges import restore_edges
from fringeline.preprocess.oct.notch import find_patterns, notch
from fringeline.preprocess.oct.reconstruct import Calibration, Reconstructor
from fringeline.preprocess.oct.speckle import measure_scale
from fringeline.preprocess.oct.stripes import remove_stripes

SEARCH_EVERY = 128  # frames: under 1% of them pay for the search
_NEW_SCENE_DB = 5
_LARGEST = 1e15  # larger values overflow when squared


def _real(frame: np.ndarray) -> Float:
    if frame.dtype.kind == "c":
        raise FrameError("OCT frames are real; take the magnitude of complex data, in dB.")
    with np.errstate(over="ignore"):
        return frame.astype(np.float32, order="C")


def _finite(background: np.ndarray) -> Float:
    if not np.isfinite(values := _real(background)).all():
        raise FringelineError("The background has values that are NaN or infinite.")
    return values


class ReadScan:
    name = "read"

    def __call__(self, work: Work) -> None:
        work.result.arrays["bscan"] = _real(work.frame)


class Reconstruct:
    name = "reconstruct"

    def __init__(self, settings: Settings, background: np.ndarray | None) -> None:
        self._sign, self._stripes = settings.dispersion_sign, settings.stripes == "auto"
        path = settings.calibration
        self.calibration = Calibration.read(path) if path else Calibration()
        self._background = None if background is None else _finite(background)
        self._built: tuple[int, Reconstructor] | None = None

    def __call__(self, work: Work) -> None:
        spectra, state = _real(work.frame), work.state
        samples = spectra.shape[1]
        if samples < 16:
            raise FrameError(
                f"Spectra are A-scan x sample, with 16 samples or more, not {samples}."
            )
        if self._built is None or self._built[0] != samples:
            self._built = samples, Reconstructor(samples, self.calibration, self._background)
        reconstruct = self._built[1]
        with np.errstate(all="ignore"):
            sign = self._sign or state.dispersion_sign or 1
            scan = reconstruct(spectra, sign, self._stripes)
            # A sign holds for the scene that showed it: the shutter may have been closed then.
            doubtful = reconstruct.dispersive and not self._sign and _is_new(scan, state.scene)
            if doubtful and (sharper := reconstruct.sharper_sign(spectra)):
                if sharper != sign:
                    sign, scan = sharper, reconstruct(spectra, sharper, self._stripes)
                state.dispersion_sign, state.scene = sign, _scene(scan)
        work.result.arrays["bscan"] = scan
        if reconstruct.dispersive:
            work.result.info["dispersion_sign"] = sign


def _scene(scan: Float) -> Float:
    """The mean level in dB of 32 bands of depth."""
    sample = np.nan_to_num(scan[:, :: max(1, scan.shape[1] // 32)], posinf=0)
    bands = min(32, len(scan))
    return sample[: len(scan) // bands * bands].reshape(bands, -1).mean(1)


def _is_new(scan: Float, scene: Float | None) -> bool:
    return scene is None or bool(np.abs(_scene(scan) - scene).max() > _NEW_SCENE_DB)


class Notch:
    """Comes before the stripes, which would take a pattern out of the air and so hide it."""

    name = "notch"

    def __init__(self, settings: Settings) -> None:
        self._search, self._given = settings.notch == "auto", list(settings.notch_frequencies)

    def __call__(self, work: Work) -> None:
        scan, state = work.result["bscan"], work.state
        if work.frame.dtype.kind == "f" and not -_LARGEST < scan.min() <= scan.max() < _LARGEST:
            work.missing = ~(np.abs(scan) < _LARGEST)
            level = 0 if work.missing.all() else np.median(scan[~work.missing])
            scan = np.where(work.missing, np.float32(level), scan)
        if self._search and not self._given and state.frames_to_search <= 0:
            state.patterns = find_patterns(scan)
            # A blank frame has not shown that there is no pattern.
            state.frames_to_search = SEARCH_EVERY if scan.min() < scan.max() else 1
        state.frames_to_search -= 1
        frequencies = self._given or state.patterns
        work.result.info["notched"] = tuple(map(list, frequencies))
        work.result.arrays["cleaned"] = notch(scan, frequencies) if frequencies else scan


class Stripes:
    name = "stripes"

    def __init__(self, settings: Settings, blocked: np.ndarray | None) -> None:
        self._on = settings.stripes == "auto"
        self._blocked = None if blocked is None else _finite(blocked)

    def __call__(self, work: Work) -> None:
        arrays, state = work.result.arrays, work.state
        if self._on:
            arrays["cleaned"], state.stack = remove_stripes(
                arrays["cleaned"], state.stack, self._blocked
            )
        else:
            arrays["cleaned"] = arrays["cleaned"].copy()


class DenoiseScan:
    name = "denoise"

    def __init__(self, network: Network | None) -> None:
        self._network = network

    def __call__(self, work: Work) -> None:
        cleaned = work.result["cleaned"]
        denoised = self._denoise(cleaned, self._network) if self._network else cleaned.copy()
        if denoised is None:
            work.result.flags.add("non_finite")
            denoised = np.full_like(cleaned, np.nan)
        if work.missing is not None:
            cleaned[work.missing] = denoised[work.missing] = np.nan
        work.result.arrays["denoised"] = denoised

    @staticmethod
    def _denoise(scan: Float, network: Network) -> Float | None:
        scale = measure_scale(scan)
        output = network(scale.normalise(scan, network.multiple)[None])
        if output is None:
            return None
        denoised = output[: scan.shape[0], : scan.shape[1]] * np.float32(scale.unit)
        denoised += np.float32(scale.mean) - denoised.mean()  # the brightness is a measurement
        return restore_edges(denoised, scan, scale.unit)
