"""What `Pipeline.map` gains from more cores, and what each mode's ordered stages would allow."""

import multiprocessing
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from itertools import cycle, islice

import numpy as np
from common import Targets, table

from fringeline import Pipeline
from fringeline.common.parallel import usable_cores
from fringeline.pipeline.executor import run_alone
from fringeline.pipeline.mode import modes, simulated_frames

SECONDS, ROUNDS, MANY_CORES = 0.4, 13, 16


def rate(pipeline, frames, source):
    results, count = pipeline.map(source(frames * 500)), 0
    list(islice(results, 20))
    began = time.perf_counter()
    while time.perf_counter() - began < SECONDS:
        next(results)
        count += 1
    return count / (time.perf_counter() - began)


def step_ms(pipeline, frames):
    """The median time of each step on one thread: before its turn, and in it."""
    times = defaultdict(list)
    for frame in islice(cycle(frames), 100):
        job = pipeline.job(frame)
        take = job.take

        def timed(step, job=job, take=take):
            began = time.perf_counter()
            job.anticipate(step)
            turn = time.perf_counter()
            take(step)
            times[step].append((1e3 * (turn - began), 1e3 * (time.perf_counter() - turn)))

        job.take = timed
        run_alone(job)
    return {step: np.median(ms, axis=0).tolist() for step, ms in times.items()}


@cache
def prepared(mode, threads):
    return Pipeline(mode, threads=threads), simulated_frames(mode, count=12)


def rate_of(mode, threads=1, source=list):
    return rate(*prepared(mode, threads), source)


def main():
    targets, rows, cores = Targets(), [], usable_cores()
    with ProcessPoolExecutor(cores, multiprocessing.get_context("spawn")) as pool:
        for mode in modes():
            # Processes that share nothing show what this machine's cores can give at best.
            rounds = [
                (
                    rate_of(mode),
                    rate_of(mode, cores),
                    rate_of(mode, cores, iter),
                    sum(pool.map(rate_of, [mode] * cores)),
                )
                for _ in range(ROUNDS)
            ]
            one, threaded, *_ = np.median(rounds, axis=0).tolist()
            _, gain, fed, ceiling = np.median([np.divide(r, r[0]) for r in rounds], axis=0)
            targets.at_least(f"{mode}: {cores} threads over one", gain, 1.7)
            targets.note(f"{mode}: the same from an iterator", fed)
            targets.note(f"{mode}: {cores} separate processes over one", ceiling)
            steps = step_ms(*prepared(mode, 1))
            ordered = [ms[1] for step, ms in steps.items() if step.ordered]
            total = sum(map(sum, steps.values()))
            # Each ordered stage takes one frame at a time, but different ones work side by side.
            allowed = 1e3 / max(*ordered, total / MANY_CORES)
            size = "x".join(map(str, prepared(mode, 1)[1][0].shape))
            rows.append((mode, size, one, threaded, f"{sum(ordered) / total:.0%}", allowed))
    header = "Mode", "Frame", "1 thread (frames/s)", f"{cores} threads", "Serial share"
    table((*header, f"It allows on {MANY_CORES} cores"), rows)
    targets.finish()


if __name__ == "__main__":
    main()
