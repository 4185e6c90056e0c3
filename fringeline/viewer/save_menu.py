"""The menu that saves, and the exports that are under way."""

from collections.abc import Callable
from functools import partial

from PySide6.QtWidgets import QMenu, QWidget

from fringeline.acquire.stream.control import SAVE_SETTINGS
from fringeline.common.errors import FringelineError
from fringeline.common.messages import Result
from fringeline.viewer.board import Board
from fringeline.viewer.docks import Docks
from fringeline.viewer.exports import Export, save_snapshot, save_trace
from fringeline.viewer.image_panel import ImagePanel
from fringeline.viewer.screenshot import png_of
from fringeline.viewer.tool_bar import add_action


class SaveMenu(QMenu):
    """`tell` shows the user how each thing went."""

    def __init__(
        self, window: QWidget, board: Board, docks: Docks, tell: Callable[[str], None]
    ) -> None:
        super().__init__("&Save", window)
        self._board, self._docks, self._tell = board, docks, tell
        self.exports: list[Export] = []
        self._saved: str | None = None
        for text, key, do in (
            ("Snapshot", "S", lambda: save_snapshot(board, png_of(window))),
            ("Trace as CSV", "E", partial(save_trace, board)),
            ("Figure", "G", partial(self._export, ".png")),
            ("Movie: start or end", "M", self._film),
        ):
            add_action(self, text, key, partial(self._attempt, do))
        if board.link:
            ask = partial(board.link.send, SAVE_SETTINGS)
            add_action(self, "Settings as a config file", "Ctrl+S", ask)

    @property
    def filming(self) -> Export | None:
        return next((each for each in self.exports if each.filming), None)

    def follow(self, result: Result) -> None:
        if filming := self.filming:
            filming.add(result)
        if self._board.link and (saved := result.info.get("saved_settings")) != self._saved:
            self._saved = saved
            self._tell(f"The pipeline has saved its settings as {saved}." * bool(saved))

    def report(self) -> None:
        """Tell of the exports that have ended."""
        for export in [each for each in self.exports if each.outcome.done()]:
            self.exports.remove(export)
            self._attempt(export.outcome.result)

    def finish(self) -> None:
        """Wait until all is written."""
        for export in self.exports:
            export.end()
            export.outcome.exception()

    def _export(self, suffix: str) -> str:
        """Export the image under the mouse, or else the last one."""
        images = [p for p in self._docks.panels if isinstance(p, ImagePanel) and p.picture]
        if not images:
            raise FringelineError("There is no image to export.")
        panel = next((each for each in images if each.underMouse()), images[-1])
        self.exports.append(
            new := Export(self._board, panel.shows, panel.plot.bar.levels(), suffix)
        )
        return "Filming until M is pressed again." if new.filming else "Saving..."

    def _film(self) -> str:
        if filming := self.filming:
            filming.end()
        return "Saving..." if filming else self._export(".mp4")

    def _attempt(self, do: Callable[[], str]) -> None:
        try:
            self._tell(do())
        except (FringelineError, OSError) as error:
            self._tell(str(error))
