"""Make names and other people's text safe to store and to show."""

import re
from typing import Any

# Python gives each byte of a file name that is not UTF-8 as a surrogate from U+DC80 to U+DCFF.
_SURROGATES = "\ud800-\udfff"
# All control codes but tab and newline, and the marks that reverse the direction of text.
_CONTROLS = "\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069"
_UNSTORABLE, _UNPRINTABLE = (
    re.compile(f"[{_SURROGATES}]"),
    re.compile(f"[{_SURROGATES}{_CONTROLS}]"),
)
# Spreadsheets in many countries also start a cell after a semicolon or a tab.
_FORMULA = re.compile(r'(^|[;\t\n])(?=[\s"]*[=+\-@])')


def _escape(match: re.Match[str]) -> str:
    code = ord(match[0])
    return f"\\x{code & 0xFF:02x}" if code <= 0xFF or 0xDC80 <= code <= 0xDCFF else f"\\u{code:04x}"


def printable(text: str) -> str:
    r"""Return `text` with control codes and bytes that are not UTF-8 spelled out, as in \x1b."""
    return _UNPRINTABLE.sub(_escape, text)


def storable(value: Any) -> Any:
    r"""Return a JSON value with the bytes in its strings that are not UTF-8 spelled out: \xe9."""
    if isinstance(value, str):
        return _UNSTORABLE.sub(_escape, value)
    if isinstance(value, dict):
        return {storable(key): storable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [storable(item) for item in value]
    return value


def csv_text(text: str) -> str:
    """Return `text` for a CSV cell, with an apostrophe before what would be run as a formula."""
    return _FORMULA.sub(r"\1'", printable(text))
