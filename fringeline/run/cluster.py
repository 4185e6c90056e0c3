"""Spread the costly middle stages over a Dask cluster.

This process reads the files and runs the cheap stages that carry a stream's state, in order. So the
results are those of one process, and workers need no access to the files. Finished batches are
kept in a folder under the hash of their input, from which an interrupted run resumes.
"""

import hashlib
import io
import json
import logging
import multiprocessing
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fringeline.common.errors import FringelineError
from fringeline.common.scratch import scratch, using
from fringeline.engine.model import Model
from fringeline.engine.network import Network
from fringeline.pipeline.modes import middle_stages
from fringeline.pipeline.settings import Settings
from fringeline.pipeline.stage import StreamState, Work, run_stages
from fringeline.run.batch import Job
from fringeline.store.recording.format import Entry

log = logging.getLogger(__name__)
_BATCH_PIXELS = 1 << 20
_on_worker = threading.local()


@contextmanager
def connect(scheduler: str | None, workers: int | None) -> Iterator[Any]:
    from distributed import Client, LocalCluster

    with ExitStack() as stack:
        local = "127.0.0.1"
        try:
            cluster = scheduler or stack.enter_context(
                LocalCluster(
                    n_workers=workers,
                    threads_per_worker=1,
                    host=local,
                    dashboard_address=f"{local}:0",
                    worker_dashboard_address=f"{local}:0",
                    scheduler_kwargs={"dashboard": False},
                    silence_logs=logging.CRITICAL,
                )
            )
            try:
                client = stack.enter_context(Client(cluster, timeout=10))
            except (ValueError, OSError) as error:
                raise FringelineError(f"Cannot reach a scheduler at {cluster}: {error}.") from error
            yield client
        except KeyboardInterrupt:
            stack.pop_all()  # a tidy shutdown takes seconds
            for child in multiprocessing.active_children():
                child.kill()
            raise


def _run_batch(mode: str, settings: Settings, model: Model | None, works: list[Work]) -> bytes:
    """On a worker. The answer is an .npz file of what the stages made or changed."""
    network = getattr(_on_worker, "network", None)
    if model and not (network and network.serves(model, settings)):
        network = _on_worker.network = Network(model, settings)
    stages = middle_stages(mode, settings, network if model else None)
    arrays, notes = dict[str, Any](), []
    for index, work in enumerate(works):
        work.result.arrays = {name: np.array(array) for name, array in work.result.items()}
        work.amplitude = None if work.amplitude is None else np.array(work.amplitude)
        run_stages(stages, work)
        result = work.result
        arrays |= {f"{index}/{name}": array for name, array in result.items()}
        notes.append([sorted(result.flags), result.info, result.timings_ms, work.finished])
    np.savez(buffer := io.BytesIO(), notes=json.dumps(notes), **arrays)
    return buffer.getvalue()


def _batches(jobs: Iterable[Job]) -> Iterator[list[Job]]:
    batch: list[Job] = []
    for job in jobs:
        pixels = sum(other.frame.pixels.size for other in batch)
        if batch and (
            job.settings != batch[0].settings or pixels >= _BATCH_PIXELS or len(batch) == 16
        ):
            yield batch
            batch = []
        batch.append(job)
    if batch:
        yield batch


def _fingerprint(batch: list[Job], model: Model | None) -> str:
    digest = hashlib.sha256(f"{batch[0].settings!r} {model and model.sha256}".encode())
    for work in (job.work for job in batch):
        for array in (*work.result.values(), work.amplitude, work.missing):
            digest.update(b"-" if array is None else str(array.shape).encode() + array.tobytes())
    return digest.hexdigest()


def finish_on_cluster(client: Any, mode: str, jobs: Iterable[Job], folder: Path) -> Iterator[Entry]:
    """Yield the finished jobs in order, keeping each batch in `folder` for a later resumption."""
    folder.mkdir(exist_ok=True)
    with using(folder):
        yield from _submit_all(client, mode, jobs, folder)


def _submit_all(client: Any, mode: str, jobs: Iterable[Job], folder: Path) -> Iterator[Entry]:
    pending: deque[tuple[list[Job], Path, Any]] = deque()
    resumed = False
    for batch in _batches(jobs):
        first, future = batch[0], None
        model = first.network.model if first.network else None
        path = folder / f"{_fingerprint(batch, model)}.npz"
        if not path.exists():
            works = [replace(job.work, frame=np.empty(0), state=StreamState()) for job in batch]
            future = client.submit(
                _run_batch, mode, first.settings, model, _Opaque(works), pure=False
            )
        elif not (resumed or any(path == other for _, other, _ in pending)):
            log.info("Resuming from %s.", folder)
            resumed = True
        pending.append((batch, path, future))
        if len(pending) > 2 * max(sum(client.nthreads().values()), 1):
            yield from _collect(*pending.popleft())
    while pending:
        yield from _collect(*pending.popleft())


class _Opaque(list[Work]):
    """Dask would search a plain list's dataclasses for tasks."""


def _collect(batch: list[Job], path: Path, future: Any) -> Iterator[Entry]:
    if future is not None:
        try:
            answer = future.result()
        except FringelineError:
            raise
        except Exception as error:
            raise FringelineError(
                f"The cluster failed ({error!r}). Run this again to resume."
            ) from error
        with scratch(path.parent) as work:
            (work / path.name).write_bytes(answer)
            (work / path.name).replace(path)
    with np.load(path, allow_pickle=False) as archive:
        notes = json.loads(str(archive["notes"]))
        for index, (job, (flags, info, timings, finished)) in enumerate(
            zip(batch, notes, strict=True)
        ):
            result, prefix = job.work.result, f"{index}/"
            result.arrays = {
                key.removeprefix(prefix): archive[key] for key in archive if key.startswith(prefix)
            }
            result.flags |= set(flags) & {"non_finite", "unexplained"}
            result.info, result.timings_ms = info | result.info, timings | result.timings_ms
            job.work.finished = finished
            yield job.finish()
