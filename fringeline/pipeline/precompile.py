"""Compile a mode's later stages in other processes, while this one compiles its first.

numba compiles on one core. The processes meet in its cache on disk, and share nothing else.
"""

import atexit
import logging
import os
import subprocess
import sys
from contextlib import suppress
from functools import cache, partial

from fringeline.common import compile_cache
from fringeline.pipeline.mode import mode_named
from fringeline.pipeline.plan import Plan
from fringeline.pipeline.stage import WARM_UP_SHAPE

log = logging.getLogger(__name__)
_MOST_HELPERS = 3  # a mode has no more stages that take long


def help_if_cold(plan: Plan) -> None:
    """Have helpers started for this plan's mode, should the cache turn out to be empty."""
    count = min(plan.threads - 1, _MOST_HELPERS)
    compile_cache.on_cold_start[:] = [partial(_start, plan.mode.name, count)]


@cache
def _start(mode: str, count: int) -> None:
    log.warning(
        "Compiling the mode %s for this processor. That is done once, and takes some seconds.", mode
    )
    # A helper finds the modules that this process finds, and (-P) none in the current folder.
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    quiet = subprocess.DEVNULL
    for index in range(count):
        command = [sys.executable, "-P", "-m", __name__, mode, str(index), str(count)]
        with suppress(OSError):  # this process can do it all
            helper = subprocess.Popen(
                command, env=environment, stdin=quiet, stdout=quiet, stderr=quiet
            )
            atexit.register(helper.wait)
            atexit.register(helper.kill)


def _compile(mode: str, index: int, count: int) -> None:
    plan = Plan.first(mode_named(mode), None, {"backend": "cpu"})
    for stage in plan.stages[::-1][index::count]:
        stage.warm_up(WARM_UP_SHAPE)


if __name__ == "__main__":
    _compile(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
