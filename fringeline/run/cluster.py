"""Run the stages that have no state on a Dask cluster.

This process reads the files and runs the other stages in order. So the results are those of one
process, and workers need no access to the files. Finished frames are kept in a folder under the
hash of their input, from which an interrupted run resumes.
"""

import hashlib
import io
import json
import logging
import multiprocessing
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fringeline.common.errors import FringelineError
from fringeline.common.layout import Output
from fringeline.common.messages import Result
from fringeline.common.parallel import sharing
from fringeline.common.scratch import using
from fringeline.engine.model import Model
from fringeline.engine.network import Network
from fringeline.pipeline.job import run_stages
from fringeline.pipeline.settings import NetworkSettings, Settings
from fringeline.pipeline.stage import Setup, Stage, Work

log = logging.getLogger(__name__)
_FRAMES_A_THREAD = 3  # one on its way there, one being worked on, and one on its way back
_on_worker = threading.local()


@contextmanager
def _connect(scheduler: str | None, workers: int | None) -> Iterator[Any]:
    from distributed import Client, LocalCluster

    with ExitStack() as stack:
        local = "127.0.0.1"
        try:
            address = scheduler or stack.enter_context(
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
                client = stack.enter_context(Client(address, timeout=10))
            except (ValueError, OSError) as error:
                raise FringelineError(f"Cannot reach a scheduler at {address}: {error}.") from error
            yield client
        except KeyboardInterrupt:
            stack.pop_all()  # a tidy shutdown takes seconds
            for child in multiprocessing.active_children():
                child.kill()
            raise


@dataclass
class _Errand:
    """What a worker is given."""

    stages: list[tuple[type[Stage], Settings]]
    outputs: tuple[Output, ...]
    arrays: dict[str, np.ndarray]
    scratch: dict[str, np.ndarray]

    def fingerprint(self, model: Model | None) -> str:
        digest = hashlib.sha256(f"{self.stages!r} {model and model.sha256}".encode())
        for name, array in (*self.arrays.items(), *self.scratch.items()):
            digest.update(f"{name} {array.shape} {array.dtype}".encode() + array.tobytes())
        return digest.hexdigest()


def _same(model: Model) -> Model:
    return model


def _run_errand(errands: "_Opaque", model: Model | None) -> bytes:
    """Run on a worker, and return an .npz file of what the stages made or changed."""
    errand, network = errands[0], getattr(_on_worker, "network", None)
    asked = next((s for _, s in errand.stages if isinstance(s, NetworkSettings)), NetworkSettings())
    if model and not (network and network.serves(model, asked.backend, asked.precision)):
        network = _on_worker.network = Network(model, asked.backend, asked.precision)
    given = {name: np.array(array) for name, array in errand.arrays.items()}  # writable
    work = Work(np.empty(0), Result(dict(given)), errand.outputs)
    work.scratch = {name: np.array(array) for name, array in errand.scratch.items()}
    with sharing(1):
        run_stages([kind(Setup(s, network if model else None)) for kind, s in errand.stages], work)
    result = work.result
    arrays: dict[str, Any] = {f"result/{n}": a for n, a in result.items() if a is not given.get(n)}
    arrays |= {f"scratch/{n}": a for n, a in work.scratch.items() if n not in errand.scratch}
    notes = sorted(result.flags), result.info, result.timings_ms, result.numbers, work.finished
    np.savez(buffer := io.BytesIO(), notes=json.dumps(notes, default=np.generic.item), **arrays)
    return buffer.getvalue()


class _Opaque(list[_Errand]):
    """Dask would search a plain list's dataclasses for tasks."""


class Cluster:
    """The executor's `Remote` on a Dask client."""

    def __init__(self, client: Any, folder: Path) -> None:
        self._client, self._folder, self._lock = client, folder, threading.Lock()
        self.slots = _FRAMES_A_THREAD * max(sum(client.nthreads().values()), 1)
        self._models: dict[str, Any] = {}
        folder.mkdir(exist_ok=True)
        self._earlier, self._resumed = set(folder.glob("*.npz")), False

    def __call__(self, stages: Sequence[Stage], work: Work) -> None:
        kinds = [(type(stage), stage.settings) for stage in stages]
        errand = _Errand(kinds, work.outputs, work.result.arrays, work.scratch)
        model = next((stage.network.model for stage in stages if stage.network), None)
        path = self._folder / f"{errand.fingerprint(model)}.npz"
        if path in self._earlier:
            answer, told, self._resumed = path.read_bytes(), self._resumed, True
            if not told:
                log.info("Resuming from %s.", self._folder)
        else:
            answer = self._ask(errand, model)
            (draft := path.with_suffix(f".{threading.get_ident()}")).write_bytes(answer)
            draft.replace(path)
        with np.load(io.BytesIO(answer), allow_pickle=False) as archive:
            flags, info, timings, numbers, work.finished = json.loads(str(archive["notes"]))
            for key in archive:
                kind, _, name = key.partition("/")
                if name:
                    (work.result.arrays if kind == "result" else work.scratch)[name] = archive[key]
        work.result.flags |= set(flags)
        work.result.info |= info
        work.result.timings_ms |= timings
        work.result.numbers |= numbers

    def _ask(self, errand: _Errand, model: Model | None) -> bytes:
        try:
            with self._lock:
                # As a task's result the model is sent once, and made again if its worker is lost.
                if model and model.sha256 not in self._models:
                    self._models[model.sha256] = self._client.submit(_same, model, pure=False)
                there = model and self._models[model.sha256]
                future = self._client.submit(_run_errand, _Opaque([errand]), there, pure=False)
            return future.result()
        except FringelineError:
            raise
        except Exception as error:
            raise FringelineError(
                f"The cluster failed ({error!r}). Run this again to resume."
            ) from error


@contextmanager
def cluster(scheduler: str | None, workers: int | None, folder: Path) -> Iterator[Cluster]:
    """Yield a cluster at an address or on this machine, which keeps its answers in `folder`."""
    with _connect(scheduler, workers) as client:
        remote = Cluster(client, folder)
        with using(folder):
            yield remote
