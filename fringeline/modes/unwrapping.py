"""The stages from wrapped to unwrapped phase."""

from fringeline.common.angles import wrap
from fringeline.engine.network import Network
from fringeline.pipeline.settings import Settings
from fringeline.pipeline.stage import Work
from fringeline.preprocess.holography.bands import phase_bands
from fringeline.preprocess.holography.flatten import background, fit_background
from fringeline.preprocess.holography.sincos import sincos_filter
from fringeline.unwrap import UNWRAPPERS
from fringeline.unwrap.confidence import confidence_map
from fringeline.unwrap.continuity import anchor


class DenoisePhase:
    name = "denoise"

    def __init__(self, settings: Settings, network: Network | None) -> None:
        self._settings, self._network = settings, network

    def __call__(self, work: Work) -> None:
        wrapped = work.result["wrapped"]
        rows, columns = wrapped.shape
        if self._network:
            correction = self._network(phase_bands(wrapped, self._network.multiple))
            if correction is None:
                work.give_no_phase("non_finite", (rows, columns))
                return
            denoised = wrap(wrapped + correction[:rows, :columns])
        elif self._settings.denoise == "sincos":
            denoised = sincos_filter(wrapped, self._settings.sincos_sigma_px)
        else:
            denoised = wrapped.copy()
        work.result.arrays["denoised"] = denoised


class Flatten:
    """Fits to the denoised phase. WPD-Net is blind to tilt, so nothing is lost by the order."""

    name = "flatten"

    def __init__(self, settings: Settings) -> None:
        self._order = 1 if settings.flatten == "tilt" else 2

    def __call__(self, work: Work) -> None:
        arrays = work.result.arrays
        rows, columns = arrays["denoised"].shape
        fit = fit_background(arrays["denoised"], self._order, work.amplitude)
        surface = background((rows, columns), fit)
        for name in ("wrapped", "denoised"):
            arrays[name] = wrap(arrays[name] - surface)


class Unwrap:
    name = "unwrap"

    def __init__(self, settings: Settings) -> None:
        self._unwrap = UNWRAPPERS[settings.unwrap]

    def __call__(self, work: Work) -> None:
        arrays = work.result.arrays
        unwrapped = self._unwrap(arrays["denoised"])
        confidence = confidence_map(arrays["wrapped"], unwrapped, work.amplitude)
        arrays.update(unwrapped=unwrapped, confidence=confidence)


class Anchor:
    name = "unwrap"

    def __call__(self, work: Work) -> None:
        result, state = work.result, work.state
        previous = None if result.flags & {"carrier_moved", "reference_taken"} else state.previous
        state.previous = anchor(result["unwrapped"], result["confidence"], previous)
