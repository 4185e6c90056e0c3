"""Call a function in a process of its own, where a GPU library can crash and end nothing else."""

import json
import logging
import os
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import Any

from fringeline.engine.base import Unavailable, starting

_TIMEOUT_S = 300  # several times a first TensorRT build; longer means a driver that hangs
_ANSWER = "fringeline-answer:"  # libraries print too
_QUOTED_CHARACTERS = 300  # of a crashed library's last words


def call(subject: str, function: Callable[..., Any], *arguments: Any) -> Any:
    """Return what a function gives in a new process. Each distinct call is made only once.

    Parameters
    ----------
    subject
        The library that the function starts, for messages.
    function
        A function at the top level of a module.
    *arguments
        Hashable values that JSON can carry, as it must the result.

    Raises
    ------
    Unavailable
        If the function raises anything, or its process crashes or hangs.
    """
    answer = _ask(subject, function.__module__, function.__name__, *arguments)
    if "failure" in answer:
        raise Unavailable(answer["failure"])
    return answer["result"]


@cache
def _ask(subject: str, *request: Any) -> dict[str, Any]:
    # The child finds the modules that this process finds, and (-P) none in the current folder.
    command = [sys.executable, "-P", "-m", __name__, json.dumps([subject, *request])]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    try:
        done = subprocess.run(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_TIMEOUT_S,
        )
    except subprocess.TimeoutExpired:
        return {"failure": f"{subject} did not start within {_TIMEOUT_S} s."}
    except OSError as error:
        return {"failure": f"{subject} could not be tried: {error}."}
    _, answered, answer = done.stdout.rpartition(_ANSWER)
    if done.returncode == 0 and answered:
        return json.loads(answer.splitlines()[0])
    return {"failure": _describe_crash(subject, done.returncode, done.stderr)}


def _describe_crash(subject: str, status: int, printed: str) -> str:
    how = f"exit status {status}"
    with suppress(ValueError):
        how = signal.Signals(-status).name
    last = printed.strip().rpartition("\n")[2][:_QUOTED_CHARACTERS].rstrip(".")
    return f"{subject} crashed on starting ({how}){f', after: {last}' if last else ''}."


def _serve(subject: str, module: str, function: str, *arguments: Any) -> None:
    """Run the function in the child process, and print its answer.

    After a success the process ends as usual, so that a crash while unloading is seen too.
    """
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a crash here is an answer
    logger = logging.getLogger("fringeline")
    logger.setLevel(logging.DEBUG)  # TensorRT says why only to its logger
    logger.addHandler(logging.StreamHandler())
    try:
        with starting(subject):
            result = getattr(import_module(module), function)(*arguments)
    except Unavailable as error:
        print(_ANSWER + json.dumps({"failure": str(error)}), flush=True)
        os._exit(0)  # freeing what has half started could crash, and hide the reason
    print(_ANSWER + json.dumps({"result": result}), flush=True)


if __name__ == "__main__":
    _serve(*json.loads(sys.argv[1]))
