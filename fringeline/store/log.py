"""Log each result's numbers to a CSV file, without the disk holding up the stream."""

import logging
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self

from fringeline.common.errors import FringelineError
from fringeline.common.messages import Result
from fringeline.store.log_file import LogFile
from fringeline.store.table import Row, Table

log = logging.getLogger(__name__)
BACKLOG_BYTES = 32 << 20  # minutes of rows with 100 numbers, at 100 frames/s


class Log:
    """A CSV file with a row for each result: its time, stream, flags, alarms and numbers.

    Each row goes to the file at once, so a killed program leaves a whole table. A number that
    turns up later gets a column of its own, which is empty in the rows before.

    Parameters
    ----------
    path
        The new file.
    overwrite
        Whether to replace a file of that name.
    lossless
        Have `write` wait until its row is in the file, and raise if that fails. By default a
        thread does the writing, and only `close` raises.
    origins
        Add the columns ``file`` and ``frame``, from ``info["file"]`` and ``info["file_frame"]``.

    Attributes
    ----------
    failure
        Why no more rows can be written, or None while all is well.

    Raises
    ------
    FringelineError
        If the file exists, or cannot be made.

    Examples
    --------
    >>> with fringeline.Log("cells.csv") as log:  # doctest: +SKIP
    ...     for result in pipeline.map(frames):
    ...         log.write(result)
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        overwrite: bool = False,
        lossless: bool = False,
        origins: bool = False,
    ) -> None:
        self.path, self._table = Path(path), Table(origins)
        try:
            self._file = LogFile(self.path, self._table.headings, overwrite)
        except FileExistsError:
            raise FringelineError(
                f"{path} exists. Choose another name, or ask to overwrite it."
            ) from None
        except OSError as error:
            raise FringelineError(f"Cannot write {path}: {error.strerror}.") from error
        self.failure: str | None = None
        self._writer = None if lossless else ThreadPoolExecutor(1, "fringeline-log")
        self._lock, self._waiting, self._waiting_bytes = threading.Lock(), list[Row](), 0
        self._given, self._closed, self._lagged = 0, False, False

    def write(self, result: Result | None) -> None:
        """Add a row.

        Parameters
        ----------
        result
            A result. A frame of an incomplete set gives no row: a pipeline returns None for it,
            and a recording a result without values.

        Raises
        ------
        FringelineError
            If this is no result, the log is closed, or a lossless log cannot be written.
        """
        if result is None:
            return
        if not isinstance(result, Result):
            raise FringelineError(f"A log takes results, not a {type(result).__name__}.")
        if result.layout.outputs and not (result.arrays or result.numbers):
            return
        with self._lock:
            if self._closed:
                raise FringelineError(f"The log {self.path} is closed.")
            row = self._table.row(result)
            self._given += 1
            if self._writer:
                return self._queue(row, self._writer)
            self._store(self._table.headings, [row])
        if self.failure:
            raise FringelineError(self.failure)

    def _queue(self, row: Row, writer: ThreadPoolExecutor) -> None:
        if self._waiting_bytes < BACKLOG_BYTES:
            if not self._waiting:
                writer.submit(self._drain)
            self._waiting.append(row)
            self._waiting_bytes += len(row.text)
        elif not self._lagged:
            self._lagged = True
            log.warning("The disk is too slow: %s is missing rows.", self.path)

    def _drain(self) -> None:
        with self._lock:
            headings, rows = self._table.headings, self._waiting
            self._waiting, self._waiting_bytes = [], 0
        if not self.failure:
            self._store(headings, rows)
            if self.failure:
                log.error("%s", self.failure)

    def _store(self, headings: tuple[str, ...], rows: list[Row]) -> None:
        try:
            if not self.failure:
                self._file.append(headings, rows)
        except Exception as error:  # on the writer's thread, nobody else would hear of it
            self._fail(error)

    def _fail(self, error: Exception) -> None:
        reason = f"{getattr(error, 'strerror', None) or error}, after {self._file.rows} rows"
        self.failure = self.failure or f"Logging to {self.path} stopped: {reason}."

    def finish(self) -> dict[str, Any]:
        """Close the log as `close` does, but return how it went and raise nothing.

        Returns
        -------
        dict
            Its ``path``, the ``rows`` that it has, those that it ``missed``, and its ``failure``:
            a sentence if anything is missing, and otherwise None.
        """
        with self._lock:
            self._closed = True
        if self._writer:
            self._writer.shutdown()
        try:
            self._file.close()
        except OSError as error:
            self._fail(error)
        missed = self._given - self._file.rows
        slow = f"The disk was too slow: {self.path} lacks {missed} rows." if self._lagged else None
        counts = {"rows": self._file.rows, "missed": missed}
        return {"path": str(self.path), **counts, "failure": self.failure or slow}

    def close(self) -> None:
        """Wait until every row is on the disk, and close the file.

        Raises
        ------
        FringelineError
            If rows are missing, because the disk was full or too slow.
        """
        if failure := self.finish()["failure"]:
            raise FringelineError(failure)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object = None, *error: object) -> None:
        if kind:  # the caller's own error is the one to see
            self.finish()
        else:
            self.close()
