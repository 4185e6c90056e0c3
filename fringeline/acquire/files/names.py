"""Read the numbers in file names, to put the files in order and to tell which form a series.

One name cannot say whether its "-" is a minus or its "." a decimal point. So each number is read
together with the numbers that stand at the same spot in the other names.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path

from fringeline.common.errors import FringelineError

_PREFIXES = {"p": -12, "n": -9, "u": -6, "\xb5": -6, "\u03bc": -6, "m": -3, "": 0, "k": 3, "M": 6}
_UNITS = {
    prefix + base: (base, Decimal(10) ** power)
    for base in ("s", "m", "Hz", "V", "A", "W", "J", "Gy", "Pa", "M", "rad")
    for prefix, power in _PREFIXES.items()
} | {
    "cm": ("m", Decimal("0.01")),
    "deg": ("deg", Decimal(1)),
    "msec": ("s", Decimal("0.001")),
    **dict.fromkeys(("sec", "secs", "second", "seconds"), ("s", Decimal(1))),
    **dict.fromkeys(("min", "mins", "minute", "minutes"), ("s", Decimal(60))),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), ("s", Decimal(3600))),
    **dict.fromkeys(("d", "day", "days"), ("s", Decimal(86400))),
}
_UNIT = f"(?:{'|'.join(_UNITS)})(?![^\\W\\d_])"
_NUMBER = re.compile(
    r"(?P<text>\D*?)(?P<sign>[-+\u2212]?)"
    rf"(?P<digits>(?<![^\W_])\d+p\d+|\d+(?:(?P<point>[.,]\d+)+|p\d+(?={_UNIT}))?|(?<=[-+_= ])\.\d+)"
    r"(?P<power>[eE][-+](?(point)0?)\d\d?(?!\d))?"  # some C libraries write 1.0e-005
    rf"(?: ?(?P<unit>{_UNIT}))?"
)
_MARK = re.compile("[.,p]")
_LETTER = re.compile(r" ?[^\W\d_](?![^\W\d_])")
_LONG_COUNT = 10  # names: a scan seldom takes so many steps of 1 that all stay below 0
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH_NAME = re.compile(rf"(?<=\d)[-_. ]?({'|'.join(_MONTHS)})[a-z]*[-_. ]?(?=\d)", re.IGNORECASE)
_YEAR = r"((?!2000)(?:199|20[0-3])\d)(?!\d)"  # 1920, 2000 and 2048 are sizes and exposures
_MONTH_FIRST = re.compile(
    rf"(?<![a-z])({'|'.join(_MONTHS)})[a-z]*[-_. ]?([0-3]?\d)[-_., ]+{_YEAR}", re.IGNORECASE
)
_YEAR_LAST = re.compile(rf"(?<!\d)([0-3]?\d)([-_.])([0-3]?\d)\2{_YEAR}")
_YEAR_FIRST = re.compile(r"(?<!\d)(?:19|20)\d\d([-_.])[01]\d\1[0-3]\d(?!\d)")
_CLOCK = re.compile(  # a bare hour needs capitals, since 5pm may be picometres
    r"(?<!\d)([01]?\d)((?:[-_.:][0-5]\d){1,2}|(?-i:(?=[AP]M)))[-_\s]?([AP])M(?![a-z])", re.I
)

_Key = list[tuple[str, Decimal]]  # each number, after the words that lead up to it
_NO_NUMBER = Decimal("-Infinity")


def in_order(paths: Sequence[Path]) -> list[Path]:
    """Sort files by the numbers in their names.

    Parameters
    ----------
    paths
        Files of one folder, in any order.

    Returns
    -------
    list of Path
        The same files. Signs, decimals, units and dates count by their value.

    Raises
    ------
    FringelineError
        If the order depends on whether dates have the day or the month first.
    """
    paths = sorted(paths)
    orders = [
        [path for _, path in sorted(zip(_keys(stems), paths, strict=True))]
        for stems in _readings(paths)
    ]
    for one, other in zip(orders[0], orders[-1], strict=True):
        if one != other:
            raise FringelineError(
                f"Does {one} or {other.name} come first? Their dates may have the day or the month"
                " first. Rename the files with dates as YYYY-MM-DD."
            )
    return orders[0]


def series_of(paths: Sequence[Path]) -> list[tuple[str, ...]]:
    """Return the words of each name. Files that differ only in their numbers have the same."""
    series = []
    for key in _keys(_readings(paths)[0]):
        words = [text for text, _ in key]
        while words and not words[-1]:  # "img" is the first of "img (2)" and "img (3)"
            words.pop()
        series.append(tuple(words))
    return series


def _readings(paths: Sequence[Path]) -> list[list[str]]:
    """Return the names with dates and times in sortable form, once for each way to read them."""
    stems = [re.sub(r"\.ome$", "", path.stem, flags=re.IGNORECASE) for path in paths]
    stems = [_CLOCK.sub(_on_24_hours, stem) for stem in stems]
    stems = [_MONTH_FIRST.sub(r"\2-\1-\3", stem) for stem in stems]
    named = [_MONTH_NAME.sub(lambda m: f"-{_MONTHS.index(m[1].lower()) + 1}-", s) for s in stems]
    # In 2024-01-05_10_11_2000, the last three numbers are no date.
    dates = [None if _YEAR_FIRST.search(stem) else _YEAR_LAST.search(stem) for stem in named]
    readings = [
        [
            f"{stem[: d.start()]}{d[4]}_{d[month]}_{d[day]}{stem[d.end() :]}" if d else stem
            for stem, d in zip(named, dates, strict=True)
        ]
        for day, month in ([(1, 3), (3, 1)] if named == stems else [(1, 3)])
        if all(1 <= int(d[month]) <= 12 and 1 <= int(d[day]) <= 31 for d in dates if d)
    ]
    return readings[: 2 if any(dates) else 1] or [named]


def _on_24_hours(time: re.Match[str]) -> str:
    minutes = re.sub(r"\D", "_", time[2])
    return f"{int(time[1]) % 12 + 12 * (time[3] in 'Pp')}{minutes}"


def _words(text: str) -> str:
    return re.sub(r"[\W_]+", " ", text).strip().casefold()


def _keys(stems: Sequence[str]) -> list[_Key]:
    keys: list[_Key] = [[] for _ in stems]
    ends, units = [0] * len(stems), [""] * len(stems)
    pending = list(range(len(stems)))
    while pending:
        spots: dict[tuple[str, ...], dict[int, re.Match[str]]] = defaultdict(dict)
        for n in pending:
            if match := _NUMBER.match(stems[n], ends[n]):
                spots[(*(text for text, _ in keys[n]), _words(match["text"]))][n] = match
            else:
                keys[n].append((_words(f"{units[n]} {stems[n][ends[n] :]}"), _NO_NUMBER))
        pending = [n for spot in spots.values() for n in spot]
        for spot in spots.values():
            for (n, match), (values, unit) in zip(spot.items(), _read(spot), strict=True):
                if unit and unit == units[n] and not (match["text"] or match["sign"]):  # 1min30s
                    keys[n][-1] = keys[n][-1][0], keys[n][-1][1] + values[0]
                else:
                    keys[n].append((_words(f"{units[n]} {match['text']}"), values[0]))
                    keys[n] += [("", value) for value in values[1:]]
                ends[n], units[n] = match.end(), unit
    return keys


def _read(spot: dict[int, re.Match[str]]) -> list[tuple[list[Decimal], str]]:
    """Return the values and base unit of the numbers that stand at one spot of several names."""
    matches = list(spot.values())
    counters = _dots_count(matches)
    # A hyphen that every name has is a separator, unless another separator comes before it.
    without_hyphen = {match["text"] for match in matches if match["sign"] != "-"}
    timed = any(_UNITS[match["unit"]][0] == "s" for match in matches if match["unit"])
    # Beside 1a and 1b, 1d is not a day.
    lettered = any(not m["unit"] and _LETTER.match(m.string, m.end()) for m in matches)
    bases = {_UNITS[match["unit"]][0] for match in matches if match["unit"]}
    counted = _hyphens_count(matches)
    numbers = []
    for match in matches:
        text, pieces = match["text"], [p or "0" for p in _MARK.split(match["digits"])]
        written = "min" if timed and match["unit"] == "m" else match["unit"]
        unit, scale = _UNITS.get(written, ("", Decimal(1)))
        if lettered:
            unit, scale = match["unit"] or "", Decimal(1)
        elif not unit and len(bases) == 1 and not any(map(int, pieces)):  # t_0, t_30s
            (unit,) = bases
        if counters or len(pieces) > 2:
            values = list(map(Decimal, pieces))
        else:
            values = [Decimal(".".join(pieces) + (match["power"] or "")) * scale]
        joined = match.start("sign") > 0 and not text  # as in 2024-01-05
        minus = not (joined or counted) and (not text[-1:].isalnum() or text in without_hyphen)
        if match["sign"] == "\u2212" or (match["sign"] == "-" and minus):
            values[0] = -values[0]
        numbers.append((values, unit))
    return numbers


def _hyphens_count(matches: list[re.Match[str]]) -> bool:
    """Return whether a program added "-001" or "-1" to a name that ends in a separator."""
    if not all(m["sign"] == "-" and m["digits"].isdecimal() for m in matches):
        return False
    if any(match["unit"] or match["power"] for match in matches):
        return False
    values = {int(match["digits"]) for match in matches}
    padded = any(match["digits"][0] == "0" for match in matches)
    stepped = any(value + 1 in values for value in values)
    return stepped and (padded or values >= set(range(1, _LONG_COUNT + 1)))


def _dots_count(matches: list[re.Match[str]]) -> bool:
    """Return whether dots part counters. No decimal series is written as 1.9, 1.10, 1.11."""
    if any(match["unit"] for match in matches):
        return False
    numbers = [[p or "0" for p in _MARK.split(match["digits"])] for match in matches]
    if any(len(pieces) > 2 for pieces in numbers):
        return True
    fractions = {(pieces[0], pieces[1]) for pieces in numbers if len(pieces) == 2}
    short = {whole for whole, part in fractions if len(part) == 1 and (int(whole) or part == "9")}
    padded = any(len(part) > 1 and part[0] == "0" for _, part in fractions)
    tens = any(whole in short and len(part) > 1 and part[-1] == "0" for whole, part in fractions)
    return tens and not padded
