"""The one way that frames go through stages, whoever hands them in.

Frames that come faster than they are finished overlap, and a frame that is alone has all the cores.
The clock decides only where the work is done, and never what comes out.
"""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Literal

from fringeline.common.parallel import MOST_THREADS, sharing
from fringeline.pipeline.crew import Crew
from fringeline.pipeline.job import Job, Remote

# archive: all frames are at hand. paced: they may come slowly. newest: they also grow stale.
Supply = Literal["archive", "paced", "newest"]
AHEAD = 3  # frames in flight for each thread, so that none runs dry while the caller is busy
_MOST_PIXELS = 64 << 20  # of the frames in flight, which bounds the memory
_WAITED_S = 2e-4  # a source that slept this long had no frame ready
_RUSH = 3  # frames in a row that were not waited for; fewer are a hiccup, and no overload
_LOOK_AGAIN_S = 1e-3  # until a source that had nothing is asked again, with frames in flight


def run_alone(job: Job) -> None:
    """Take a frame through its steps on this thread, split over all the cores."""
    try:
        with sharing(job.plan.threads):
            for step in job.plan.steps:
                job.take(step)
    except BaseException:
        job.undo()
        raise
    job.passed = len(job.plan.steps)


class Executor:
    """Runs one sequence of jobs.

    Parameters
    ----------
    supply
        How the frames come.
    renew
        Makes a job anew for a frame that was begun ahead of time, and had to be undone.
    remote
        Where to run the stages that have no state; by default here.
    """

    def __init__(
        self, supply: Supply, renew: Callable[[Job], Job], remote: Remote | None = None
    ) -> None:
        self._supply, self._renew, self._remote = supply, renew, remote
        self._pending: deque[Job] = deque()  # handed in and not yet handed out
        self._undone: deque[Job] = deque()
        self._crew = Crew(remote)
        self._pulling, self._slept_s, self._rush = False, 0.0, 0
        self.closed = False

    def run(self, jobs: Iterable[Job | None]) -> Iterator[Job]:
        """Yield the jobs in order, each one finished. A source with nothing yet gives None."""
        source: Iterator[Job | None] | None = iter(jobs)
        failure, dry = None, False
        try:
            while source or self._pending or self._undone:
                if self._pending and self._should_deliver(bool(source or self._undone), dry):
                    (job := self._pending.popleft()).finish()
                    yield job
                elif self._undone:
                    self._start(self._renew(self._undone.popleft()))
                elif source:
                    try:
                        dry = not self._pull(source)
                    except StopIteration:
                        source = None
                    except Exception as error:  # the frames before it still count
                        source, failure = None, error
            if failure:
                raise failure
        finally:
            self.closed = True
            self._crew.close()

    @property
    def idle(self) -> bool:
        return not (self._pending or self._undone)

    @property
    def _overlapping(self) -> bool:
        return self._supply == "archive" or self._rush >= _RUSH

    @property
    def _caller_works(self) -> bool:
        """Whether the calling thread is one of the crew, which spares every frame a wake-up.

        It is not while it has fresh frames to fetch and results to hurry out, or a cluster to feed.
        """
        return self._supply != "newest" and not self._remote

    def _should_deliver(self, more: bool, dry: bool) -> bool:
        """Wait until the oldest job is done or another has room, and say which comes next."""
        oldest = self._pending[0]

        def wants_more() -> bool:
            return more and self._overlapping and self._has_room()

        wait = self._crew.help_until if self._caller_works else self._crew.wait
        if dry:
            if self._caller_works:  # the source may be waiting for these very frames
                wait(lambda: oldest.done or not self._crew.short_handed)
            self._crew.wait(lambda: oldest.done, _LOOK_AGAIN_S)
        wait(lambda: oldest.done or wants_more())
        # Feeding the threads comes first, so that they work while the caller does.
        return oldest.done and (dry or not wants_more())

    def _slots(self, job: Job) -> int:
        return min(self._remote.slots, MOST_THREADS) if self._remote else job.plan.threads

    def _has_room(self) -> bool:
        slots, crew = self._slots(self._pending[-1]), self._crew
        if slots == 1 or sum(job.frame.pixels.size for job in self._pending) >= _MOST_PIXELS:
            return False
        if self._supply == "newest" and (crew.load >= slots or crew.held_up):
            return False  # a frame that is taken and then waits only grows older
        return len(self._pending) < AHEAD * slots

    def _pull(self, source: Iterator[Job | None]) -> bool:
        began = time.perf_counter() - time.thread_time()
        self._pulling = True
        try:
            job = next(source)
        finally:
            self._pulling = False
        self._slept_s += time.perf_counter() - time.thread_time() - began
        if job is None:
            return False
        waited = self._slept_s > _WAITED_S and all(other.done for other in self._pending)
        self._slept_s, self._rush = 0.0, 0 if waited else self._rush + 1
        self._start(job)
        return True

    def _start(self, job: Job) -> None:
        alone = not self._remote and all(other.done for other in self._pending)
        if alone and (job.plan.threads == 1 or not self._overlapping):
            self._pending.append(job)
            run_alone(job)
        else:
            before = self._pending[-1] if self._pending else None
            self._pending.append(job)
            self._crew.add(job, before, max(self._slots(job) - self._caller_works, 1))

    def settle(self, wait: bool = True) -> None:
        """Bring the streams' states to where they would be if frames went through one at a time.

        From within the source, that is after every frame handed in, and `wait` says whether those
        have to be finished. From anywhere else, it is after the last frame handed out: later ones
        are undone, and begun again when the run goes on.
        """
        pending = self._pending
        for job in pending:
            job.revocable &= self.closed or not self._pulling
            job.cancelled = job.revocable
        if self.closed:  # Ctrl-C may have left a job half done, so only the threads are waited for
            self._crew.join()
        elif wait or not self._pulling:
            self._crew.help_until(lambda: all(job.done for job in pending))
        while pending and pending[-1].revocable:
            pending[-1].undo()
            self._undone.appendleft(pending.pop())
