"""From a benchmark's outcomes to its figures and its plot."""

from pathlib import Path
from typing import Any

import numpy as np

from fringeline.common.errors import FringelineError
from fringeline.run.bench.session import Outcome


def latencies_ms(outcomes: list[Outcome], fps: float) -> np.ndarray:
    """Return the latency in ms of every frame up to the last result.

    A frame that was dropped counts as waiting for the next result.
    """
    sequences = np.array([outcome.sequence for outcome in outcomes])
    frames = np.arange(sequences[-1] + 1)
    answer = np.searchsorted(sequences, frames)
    own = np.array([outcome.latency_ms for outcome in outcomes])
    return own[answer] + (sequences[answer] - frames) * 1e3 / fps


def summarise(outcomes: list[Outcome], sent: int, fps: float) -> dict[str, Any]:
    if not outcomes:
        raise FringelineError("The pipeline gave no result for any timed frame.")
    quantiles = np.percentile(latencies_ms(outcomes, fps), (50, 99, 99.9, 100)).round(2).tolist()
    names = dict.fromkeys(name for outcome in outcomes for name in outcome.timings_ms)
    times = {name: [outcome.timings_ms.get(name, 0) for outcome in outcomes] for name in names}
    whole = sum(outcome.latency_ms for outcome in outcomes)
    return {
        "sent": sent,
        "processed": len(outcomes),
        "latency_ms": dict(zip(("p50", "p99", "p99.9", "max"), quantiles, strict=True)),
        "stages_ms": {
            name: {
                "p50": round(float(np.median(ms)), 2),
                "p99": round(float(np.percentile(ms, 99)), 2),
                "share": round(sum(ms) / whole, 3),
            }
            for name, ms in times.items()
        },
    }


def sustained_fps(outcomes: list[Outcome], offered_fps: float) -> float:
    """Return the results per second of a pipeline that was offered more than it can take."""
    first, last = outcomes[len(outcomes) // 5], outcomes[-1]
    seconds = (last.sequence - first.sequence) / offered_fps + (
        last.latency_ms - first.latency_ms
    ) / 1e3
    return (
        (len(outcomes) - 1 - len(outcomes) // 5) / seconds if seconds > 0 else 1e3 / last.latency_ms
    )


def draw(outcomes: list[Outcome], fps: float, budget_ms: float, title: str, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((11, 4), layout="constrained")
    over_time, tail = figure.subplots(1, 2, width_ratios=(2, 1))
    names, every = list(outcomes[0].timings_ms), latencies_ms(outcomes, fps)
    stages = [[outcome.timings_ms.get(name, 0) for outcome in outcomes] for name in names]
    over_time.stackplot([outcome.sequence for outcome in outcomes], stages, labels=names)
    over_time.axhline(budget_ms, color="red", label="budget")
    over_time.set(xlabel="result", ylabel="ms", title=title)
    over_time.legend(loc="upper right", ncols=len(names) + 1, fontsize="small")
    tail.semilogy(np.sort(every), np.arange(len(every), 0, -1) / len(every))
    tail.axvline(budget_ms, color="red")
    tail.set(xlabel="send to result (ms)", ylabel="share of results that took longer")
    figure.savefig(path, format="png")
