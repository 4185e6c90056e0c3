"""Show what a new OCT calibration does, as text and as a picture."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from fringeline.common.text import printable
from fringeline.preprocess.oct.fixed_pattern import beneath_zero_delay
from fringeline.preprocess.oct.point_spread import ROLL_OFF_DB, ZOOM, roll_off
from fringeline.run.calibrate import Outcome, SampleReport

_SHOWN_DB = 60  # under the highest peak
_SHOWN_WIDTHS = 5  # to either side of a peak, in its close view
_TITLES = "Before", "After"


def describe(outcome: Outcome) -> str:
    """Return each mirror's width, the resolution and the roll-off, or a sample's gain."""
    if outcome.sample:
        return f"The dispersion makes the sample {outcome.sample.gain:.2f} times as sharp."

    def length(bins: float) -> str:
        in_air = f" ({bins * outcome.bin_um:.4g} um in air)" if outcome.bin_um else ""
        return f"{bins:.2f} bins{in_air}"

    lines = ["Depth  Sign  Before  After  Limit  Peak dB  File (depths and widths are in bins)"]
    lines += [
        f"{m.after.depth:5.1f}  {m.sign:+4d}  {m.before.width:6.2f}  {m.after.width:5.2f}"
        f"  {m.limit:5.2f}  {m.after.decibels:7.1f}  {printable(m.name)}"
        for m in sorted(outcome.mirrors, key=lambda mirror: mirror.after.depth)
    ]
    peaks = [mirror.after for mirror in outcome.mirrors]
    width = float(np.median([peak.width for peak in peaks]))
    lines.append(f"Resolution: {length(width)} (FWHM of the amplitude), with a Hann window.")
    if len(peaks) > 1:
        (fall, halved), span = roll_off(peaks), float(np.ptp([peak.depth for peak in peaks]))
        reached = f", and {ROLL_OFF_DB} dB at a depth of {length(halved)}" if halved else ""
        lines.append(f"Roll-off: {fall:.1f} dB over {length(span)}{reached}.")
    return "\n".join(lines)


def draw(outcome: Outcome, path: Path) -> None:
    """Write a picture of the point-spread functions, or of the sample, before and after."""
    figure = Figure((11, 6.5), layout="constrained")
    if outcome.sample:
        _draw_sample(figure, outcome.sample)
    else:
        _draw_mirrors(figure, outcome)
    figure.savefig(path, dpi=100)


def _draw_mirrors(figure: Figure, outcome: Outcome) -> None:
    axes = figure.subplots(2, 2, sharex="col", sharey="col", width_ratios=(5, 2))
    scale, unit = (outcome.bin_um, "µm in air") if outcome.bin_um else (1.0, "bins")
    for mirror in outcome.mirrors:
        peaks = mirror.before, mirror.after
        for (whole, close), decibels, peak in zip(axes, mirror.profiles, peaks, strict=True):
            bins = np.arange(len(decibels)) / ZOOM
            whole.plot(scale * bins, decibels, linewidth=0.8)
            amplitude = 10 ** ((decibels - peak.decibels) / 20)
            close.plot(scale * (bins - peak.depth), amplitude, linewidth=1)
    top = max(mirror.after.decibels for mirror in outcome.mirrors)
    reach = scale * _SHOWN_WIDTHS * max(mirror.after.width for mirror in outcome.mirrors)
    for (whole, close), title in zip(axes, _TITLES, strict=True):
        whole.set(title=title, ylabel="Power (dB)", ylim=(top - _SHOWN_DB, top + 5))
        whole.set_xlim(0, scale * outcome.samples / 2)
        close.set(ylabel="Amplitude over the peak's", xlim=(-reach, reach), ylim=(0, 1.05))
        close.axhline(0.5, color="grey", linestyle=":")
    axes[1, 0].set_xlabel(f"Depth ({unit})")
    axes[1, 1].set_xlabel(f"From the peak ({unit})")


def _draw_sample(figure: Figure, sample: SampleReport) -> None:
    axes, after = figure.subplots(1, 2, sharey=True), sample.scans[1]
    low, high = np.percentile(after[beneath_zero_delay(len(after))], (50, 99.99))
    for panel, scan, title in zip(axes, sample.scans, _TITLES, strict=True):
        image = panel.imshow(scan, "gray", vmin=low, vmax=high, aspect="auto")
        panel.set(title=title, xlabel="A-scan")
    axes[0].set_ylabel("Depth (bins)")
    figure.colorbar(image, label="Power (dB)")
