"""The one Pipeline behind live runs, batch runs, benchmarks and library calls."""

import io
import logging
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fringeline.acquire.options import ReadOptions
from fringeline.common.errors import FringelineError
from fringeline.common.messages import Frame, Result, check_layout, pixels_of
from fringeline.engine.model import shipped_models
from fringeline.engine.network import Network
from fringeline.modes.oct import Reconstruct
from fringeline.pipeline.background import read_background
from fringeline.pipeline.modes import build_stages, model_for
from fringeline.pipeline.rehearsal import rehearse
from fringeline.pipeline.settings import Settings
from fringeline.pipeline.stage import StreamState, Work, run_stages
from fringeline.pipeline.state_file import dump_state
from fringeline.store.recording.format import Snapshot

log = logging.getLogger(__name__)


class Pipeline:
    """Call it with one 2-D frame after another. Use it from one thread at a time.

    The keywords are the fields of `Settings`; `background` may also be an array. If it is a
    file, `reading` says how to read it.
    """

    def __init__(self, mode: str, *, reading: ReadOptions | None = None, **settings: Any) -> None:
        self._reading = reading or ReadOptions()
        self.mode, self.settings = mode, Settings()
        self.network: Network | None = None
        self._background: np.ndarray | None = None
        self._unit_logged = False
        self.state = StreamState()
        self.configure(**settings)
        self.reset()
        # Freeing one large block makes glibc keep such blocks; frames then cost no page faults.
        np.empty(30 << 20, np.uint8)

    def configure(self, **changes: Any) -> None:
        """Change settings between frames, keeping the stream's state. An error changes nothing."""
        given = changes["background"] if np.ndim(changes.get("background", 0)) else None
        if given is not None:
            changes["background"] = None
        settings = Settings.parse(self.settings.chosen() | changes)
        settings.check(self.mode)
        background = self._background
        if "background" in changes:
            given = read_background(settings, self._reading) if given is None else given
            background = None if given is None else self._pixels(given).copy()
        if background is not None and settings.reference != "none":
            raise FringelineError("Give a background or reference='first', not both.")
        model, old = model_for(self.mode, settings), self.network
        network = old if model and old and old.serves(model, settings) else None
        if model and not network:
            network = Network(model, settings)
        self.stages = build_stages(self.mode, settings, background, network)
        if old and old is not network:
            old.engine.close()
        changed = {name for name, value in settings if value != getattr(self.settings, name)}
        self.state.forget(changed | ({"background"} & changes.keys()), settings)
        self.settings, self.network, self._background = settings, network, background

    def describe(self) -> dict[str, Any]:
        """All that decides the results besides the frames, as JSON values."""
        network = self.network
        return {
            "mode": self.mode,
            "settings": self.settings.chosen(),
            "backend": network.engine.backend if network else "cpu",
            "device": network.engine.device if network else "the CPU",
            "precision": network.engine.precision if network else "fp32",
            "model": network and {"name": network.model.name, "sha256": network.model.sha256},
        }

    def snapshot(self) -> Snapshot:
        """What a replay needs in order to go on from here."""
        files, first = {}, self.stages.first[0]
        if isinstance(first, Reconstruct) and self.settings.calibration:
            files["calibration"] = first.calibration.model_dump_json().encode()
        if self._background is not None:
            np.save(buffer := io.BytesIO(), self._background)
            files["background"] = buffer.getvalue()
        if self.network and self.settings.denoise not in (None, "none", *shipped_models()):
            files["denoise"] = self.network.model.data
        return Snapshot(self.describe(), dump_state(self.state), files)

    def __call__(self, frame: ArrayLike | Frame) -> Result:
        work = self.begin(frame)
        run_stages(self.stages.middle, work)
        run_stages(self.stages.last, work)
        return work.result

    def begin(self, frame: ArrayLike | Frame, pixel_um: tuple[float, float] | None = None) -> Work:
        """Only the first stages. The caller runs the middle ones and, in frame order, the last.

        `pixel_um` is the (row, column) spacing stored with the frame. The settings override it.
        """
        pixels = self._pixels(frame)
        compared = slice(self.mode == "spectra", None)  # any number of A-scans may be averaged
        if (
            self._background is not None
            and self._background.shape[compared] != pixels.shape[compared]
        ):
            raise FringelineError(
                f"The frame is {pixels.shape}, but the background is {self._background.shape}."
            )
        resized = self.state.frame_shape not in (None, pixels.shape)
        work = Work(pixels, self._fresh_state() if resized else self.state)
        known, work.state.frame_shape = work.state.frame_shape, (pixels.shape[0], pixels.shape[1])
        if resized:
            work.result.flags.add("size_changed")
        if isinstance(frame, Frame):
            work.result.stamp = frame.stamp
        try:
            run_stages(self.stages.first, work)
        except FringelineError:
            work.state.frame_shape = known  # a refused frame must not cost the stream its state
            raise
        self.state = work.state
        info = work.result.info
        info.update(self._scales(info.get("pitch_px", (1, 1)), pixel_um))
        if "assumed_unit" in info and not self._unit_logged:
            self._unit_logged = True
            log.warning(
                "The values do not show their unit, so this was assumed: %s. If that is wrong, give"
                " --phase-unit (phase_unit) or --phase-range (phase_range).",
                info["assumed_unit"],
            )
        return work

    def _scales(
        self, pitch: tuple[float, float], stored: tuple[float, float] | None
    ) -> dict[str, Any]:
        settings, info = self.settings, dict[str, Any]()
        if settings.wavelength_nm:
            info["wavelength_nm"] = settings.wavelength_nm
        size = None if self.mode == "spectra" else stored  # a spectrum's samples are no distances
        if settings.pixel_um:
            size = settings.depth_um or settings.pixel_um, settings.pixel_um
        if size:
            down, across = size
            info["pixel_um"] = down * pitch[0], across * pitch[1]
            if self.mode != "spectra":
                info["raw_pixel_um"] = down, across
        return info

    def _pixels(self, frame: ArrayLike | Frame) -> np.ndarray:
        pixels = pixels_of(frame)
        pixels = np.atleast_2d(pixels) if self.mode == "spectra" else pixels
        check_layout(pixels.shape, pixels.dtype)
        return pixels

    def _fresh_state(self) -> StreamState:
        return StreamState(take_reference=self.settings.reference == "first")

    def reset(self) -> None:
        """Start a new stream: forget the carrier, the reference and the last phase."""
        self.state = self._fresh_state()

    def take_reference(self) -> None:
        """Subtract the next good frame's phase from that frame and all later ones."""
        self.state.take_reference = True

    def find_carrier(self) -> None:
        """Search the next frame afresh. A reference that was taken is taken again."""
        self.state.search_again = True

    def warm_up(self) -> None:
        """Load the compiled loops and start the engine, so that the first frame need not."""
        rehearse(self.mode, self.stages, self.settings.speckle_sigma is not None)

    def close(self) -> None:
        if self.network:
            self.network.engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
