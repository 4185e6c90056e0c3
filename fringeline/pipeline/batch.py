"""Run a pipeline over files."""

from collections.abc import Iterator, Sequence

from fringeline.acquire.files import Stack
from fringeline.errors import FringelineError
from fringeline.messages import Frame, Result, Stamp
from fringeline.pipeline.core import Pipeline


def process_stacks(pipeline: Pipeline, stacks: Sequence[Stack]) -> Iterator[Result]:
    """Each stack is a stream of its own."""
    for stack in stacks:
        pipeline.reset()
        for index, pixels in enumerate(stack):
            try:
                yield pipeline(Frame(pixels, Stamp(stack.name, index)))
            except FringelineError as error:
                where = f"{stack.name}, frame {index}" if len(stack) > 1 else stack.name
                raise FringelineError(f"{where}: {error}") from error
