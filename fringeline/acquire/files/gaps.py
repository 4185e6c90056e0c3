"""Tell from the numbers in their names which files of a series are missing."""

import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np


def sequence_numbers(files: Sequence[str], cycle: int) -> list[int]:
    """Return the frames' numbers from 0, with a gap wherever a file is missing.

    Parameters
    ----------
    files
        Each frame's file, in order. The last number that differs between their names must count
        them in ones, or they are taken to be complete.
    cycle
        How far that number counts, if it then starts again.
    """
    plain = list(range(len(files)))
    numbers = [[int(digits) for digits in re.findall(r"\d+", Path(file).stem)] for file in files]
    if len(set(files)) < len(files) or len(set(map(len, numbers))) > 1:
        return plain
    varying = [column for column in zip(*numbers, strict=True) if len(set(column)) > 1]
    counter = varying[-1] if varying else ()
    steps = [after - before for before, after in pairwise(counter)]
    if 2 * steps.count(1) <= len(steps):
        return plain
    return np.cumsum([0] + [step if step > 0 else step % cycle or cycle for step in steps]).tolist()
