"""The threads that take jobs through their steps, side by side.

A job that reaches an ordered step before the job ahead has passed it is set aside, and its thread
goes on with another. So no core waits for a turn.
"""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue

from fringeline.common.interrupts import deferred
from fringeline.common.parallel import MOST_THREADS, sharing
from fringeline.pipeline.job import Job, Remote


@dataclass
class _Task:
    job: Job
    ahead: Job | None  # the one before it
    anticipated: int = -1  # the last step for which that was done

    def has_turn(self) -> bool:
        job, ahead = self.job, self.ahead
        return not ahead or ahead.done or (ahead.plan is job.plan and ahead.passed > job.passed)


class Crew:
    """Jobs are begun in the order in which they are added. One thread adds them and waits."""

    def __init__(self, remote: Remote | None) -> None:
        self._remote, self._pool = remote, ThreadPoolExecutor(MOST_THREADS, "fringeline-frame")
        # These two are written in C. Ctrl-C can leave a Condition locked for ever.
        self._lock, self._bell, self._asleep = threading.Lock(), SimpleQueue[None](), False
        self._ready: deque[_Task] = deque()
        self._aside: dict[Job | None, _Task] = {}  # by the job that each waits for
        self._threads = self._most_threads = self._running = 0
        self._closed = False

    @property
    def load(self) -> int:
        """How many jobs have a thread, or could use one."""
        return self._running + len(self._ready)

    @property
    def short_handed(self) -> bool:
        return bool(self._ready)

    @property
    def held_up(self) -> bool:
        return bool(self._aside)

    def add(self, job: Job, ahead: Job | None, threads: int) -> None:
        """Queue a job, for a pool of up to this many threads."""
        with self._lock:
            self._ready.append(_Task(job, ahead))
            self._most_threads = threads
            self._recruit()

    def wait(self, until: Callable[[], object], timeout_s: float | None = None) -> None:
        with suppress(Empty):
            while True:
                with self._lock:
                    self._asleep = not until()
                    if not self._asleep:
                        return
                self._bell.get(timeout=timeout_s)

    def help_until(self, done: Callable[[], bool]) -> None:
        """Wait, and meanwhile be one of the threads."""
        while not done():
            self.wait(lambda: done() or self._ready)
            with self._lock:
                task = None if done() else self._next()
            if task:
                self._do(task)
                if isinstance(error := task.job.error, KeyboardInterrupt):
                    raise error

    def _recruit(self) -> None:
        if self._threads < self._most_threads and not self._closed:
            self._threads += 1
            with deferred():
                self._pool.submit(self._work, self._next())

    def _next(self) -> _Task | None:
        self._running += bool(self._ready)
        return self._ready.popleft() if self._ready else None

    def _work(self, task: _Task | None) -> None:
        while task and not self._closed:
            self._do(task)
            with self._lock:
                task = self._next()
                self._threads -= not task

    def _do(self, task: _Task) -> None:
        """Take a job as far as it can go."""
        job = task.job
        while not (job.done or self._closed):
            step = job.plan.steps[job.passed]
            if step.ordered and task.ahead and task.anticipated < job.passed:
                task.anticipated = job.passed
                self._attempt(job, job.anticipate, step)
            if step.ordered and self._set_aside(task):
                return
            self._attempt(job, job.take, step, self._remote)
            self._pass(job)

    def _attempt(self, job: Job, work: Callable[..., None], *arguments: object) -> None:
        try:
            with sharing(max(job.plan.threads // max(self.load, 1), 1)):
                work(*arguments)
        except BaseException as error:  # or the jobs behind would wait for ever
            job.error = error

    def _set_aside(self, task: _Task) -> bool:
        with self._lock:
            if task.has_turn():
                return False
            self._aside[task.ahead], self._running = task, self._running - 1
            return True

    def _pass(self, job: Job) -> None:
        with self._lock:
            job.passed += 1
            self._running -= job.done
            released = job in self._aside and self._aside[job].has_turn()
            if released:
                self._ready.appendleft(self._aside.pop(job))
                self._recruit()
            if self._asleep and (released or job.done):
                self._asleep = False
                self._bell.put(None)

    def close(self) -> None:
        """Have each thread end after the step that it is in. Jobs are left as they are."""
        self._closed = True
        with self._lock:
            self._pool.shutdown(wait=False)

    def join(self) -> None:
        self._pool.shutdown()
