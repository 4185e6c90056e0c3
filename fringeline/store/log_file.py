"""A CSV file that grows by rows and by columns, and is a whole table at every moment."""

import os
from collections.abc import Sequence
from contextlib import suppress
from io import FileIO
from pathlib import Path

from fringeline.common.atomic import replacing
from fringeline.store.table import BOM, END, Row

_CHUNK_BYTES = 1 << 18  # so little that copying it never keeps the GIL from a frame


class LogFile:
    """Writes on the caller's thread. After an OSError the file still holds `rows` whole rows."""

    def __init__(self, path: Path, headings: Sequence[str], overwrite: bool) -> None:
        if overwrite:
            path.unlink(missing_ok=True)
        self._path, self._file = path.absolute(), FileIO(path, "x+")
        self.rows = self._width = self._header_bytes = 0
        try:
            self.append(headings, [])
        except OSError:
            self._file.close()
            path.unlink()
            raise

    def append(self, headings: Sequence[str], rows: Sequence[Row]) -> None:
        """Add rows. `headings` begins with the earlier ones, and no row is wider than it."""
        if not (os.fstat(self._file.fileno()).st_nlink or self._has_its_name()):
            raise OSError("The file was deleted or replaced")
        if len(headings) > self._width:
            self._widen(headings)
        lines = (row.text + "," * (self._width - row.width) + END for row in rows)
        self._write("".join(lines).encode())
        self.rows += len(rows)

    def _write(self, data: bytes) -> None:
        """Write whole rows, in one call of the system unless the disk is full."""
        start, rest = self._file.tell(), memoryview(data)
        try:
            while rest:
                rest = rest[self._file.write(rest) :]
        except OSError:
            with suppress(OSError):
                self._file.truncate(start)
            raise

    def _widen(self, headings: Sequence[str]) -> None:
        header = (BOM + ",".join(headings) + END).encode()
        if self.rows:
            self._copy_under(header, b"," * (len(headings) - self._width))
        else:  # it stays the same file, for whoever follows it already
            self._file.seek(0)
            self._write(header)
        self._width, self._header_bytes = len(headings), len(header)

    def _copy_under(self, header: bytes, padding: bytes) -> None:
        """Swap the file for a wider copy in one step, so that a kill finds the one or the other."""
        with replacing(self._path) as draft, draft.open("wb") as copy:
            copy.write(header)
            self._file.seek(self._header_bytes)
            while chunk := self._file.read(_CHUNK_BYTES):
                copy.write(chunk.replace(b"\r", padding + b"\r"))
            copy.flush()
            os.fsync(copy.fileno())  # or a power cut could swap all the rows for an empty file
            if os.path.lexists(self._path) and not self._has_its_name():
                raise OSError("Another file has taken its name")
            self._file.close()  # Windows replaces no open file
        self._file = FileIO(self._path, "r+")
        self._file.seek(0, os.SEEK_END)

    def _has_its_name(self) -> bool:
        with suppress(FileNotFoundError):
            return os.path.samestat(self._path.stat(), os.fstat(self._file.fileno()))
        return False

    def close(self) -> None:
        """Flush the file to the disk, and close it."""
        if not self._file.closed:
            with self._file:
                os.fsync(self._file.fileno())
