"""Follow the guides as a reader would. Run as a script, this draws the manual's pictures.

In a guide, a `toml` or `python` block is a file, which its first line names. An `sh` block is run.
A `text` block has lines that the commands before it print, and a picture is the window that they
opened, or the file of that name that they wrote.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

GUIDES = sorted((Path(__file__).parents[1] / "guides").glob("*.md"))
_PARTS = re.compile(r"^```(\w+)\n(.*?)^```|^!\[.*?\]\((.*?)\)", re.MULTILINE | re.DOTALL)
_WINDOW = "window.png"
Run = Callable[[list[str], Path], str]


def follow(guide: Path, folder: Path, run: Run) -> Iterator[tuple[str, str] | tuple[Path, Path]]:
    """Yield each text with what was printed, and each picture with the file that it should be."""
    printed = ""
    for language, text, picture in _PARTS.findall(guide.read_text(encoding="utf-8")):
        if picture:
            own = folder / Path(picture).name
            yield guide.parent / picture, own if own.exists() else folder / _WINDOW
        elif language == "text":
            yield text, printed
        elif language == "sh":
            printed = "".join(run(_words(line), folder) for line in text.splitlines())
        else:
            name = text.splitlines()[0].removeprefix("# ")
            (folder / name).write_text(text, encoding="utf-8")


def _words(line: str) -> list[str]:
    program, *words = shlex.split(line, comments=True)
    assert program == "fringeline"
    return words + [f"--screenshot={_WINDOW}", "--overwrite"] * (words[0] in ("live", "view"))


def _run(words: list[str], folder: Path) -> str:
    command = [sys.executable, "-m", "fringeline", *words]
    plain = os.environ | {"QT_QPA_PLATFORM": "offscreen"}  # so the window has one size everywhere
    return subprocess.run(command, cwd=folder, env=plain, stdout=subprocess.PIPE, text=True).stdout


if __name__ == "__main__":
    for guide in GUIDES:
        with TemporaryDirectory() as scratch:
            for shown, made in follow(guide, Path(scratch), _run):
                if isinstance(shown, Path):
                    shutil.copyfile(made, shown)
                else:
                    print(f"{guide.name} shows\n{shown}of\n{made}")
    cell = '{"cells": {"ellipse": [520, 600, 260, 240]}}'
    optics = "--wavelength-nm=633", "--pixel-um=0.2", f"--regions={cell}", "--layout=measure"
    _run(["demo", *optics, "--screenshot=viewer.png", "--overwrite"], GUIDES[0].parents[1])
