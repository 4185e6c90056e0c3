"""A log loses no value, stays a whole table, and never holds up its caller."""

import csv
import math
import threading
import time
from datetime import datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import wait_until

from fringeline import FringelineError, Log, Result, Stamp
from fringeline.common.layout import Layout, Output
from fringeline.store.log_file import LogFile
from fringeline.viewer.state import Unit
from fringeline.viewer.trace import Trace

FIXED = ["time", "elapsed_s", "unix_time_s", "stream", "sequence", "flags", "alarms"]


def table(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        header, *rows = csv.reader(file, strict=True)
    assert len(set(header)) == len(header)
    return header, [dict(zip(header, row, strict=True)) for row in rows]


def logged(path, results, **options):
    with Log(path, **options) as log:
        for result in results:
            log.write(result)
    return table(path)


NAMES = st.sampled_from(["a", "time", "numbers.time", "=a", "'=a", "a,\r\n"]) | st.text(max_size=4)


@given(st.lists(st.dictionaries(NAMES, st.floats() | st.integers(), max_size=4)), st.booleans())
def test_every_value_reads_back_from_its_own_column(tmp_path, frames, lossless):
    results = [Result(numbers=numbers) for numbers in frames]
    header, rows = logged(tmp_path / "a.csv", results, overwrite=True, lossless=lossless)
    names = dict.fromkeys(name for numbers in frames for name in numbers)
    assert header[: len(FIXED)] == FIXED
    for numbers, row in zip(frames, rows, strict=True):
        for name, heading in zip(names, header[len(FIXED) :], strict=True):
            value = numbers.get(name, math.nan)
            assert row[heading] == "" if value != value else type(value)(row[heading]) == value
    assert [path.name for path in tmp_path.iterdir()] == ["a.csv"]


def test_names_stay_text_and_times_are_dates(tmp_path):
    began = 1_741_944_413_589_000_000
    numbers = {"Größe µm": np.float32(0.5), "@x": np.int64(2**60 + 1), "flags": np.True_}
    results = [
        Result(stamp=Stamp("007", 3)),
        Result(stamp=Stamp("=1;+2\udce9", 4, began), numbers=numbers, flags={"b", "alarm"}),
        None,
        Result(layout=Layout(outputs=(Output(name="sum"),))),  # of an incomplete set
        Result(stamp=Stamp("", 6, began + 1_500_000_000), info={"alarms": ("-low", "too hot")}),
    ]
    header, (first, second, third) = logged(tmp_path / "a.csv", results)
    raw = (tmp_path / "a.csv").read_bytes()
    assert raw.startswith(b"\xef\xbb\xbftime,")
    assert rb""","'=1;'+2\xe9",""" in raw  # quoted, for spreadsheets that split at semicolons
    assert header == [*FIXED, "Größe µm", "'@x", "numbers.flags"]
    assert list(first.values()) == ["", "", "", "'007", "3", "", "", "", "", ""]
    assert list(second.values())[5:] == ["alarm b", "", "0.5", str(2**60 + 1), "1"]
    date = datetime.strptime(second["time"], "%Y-%m-%d %H:%M:%S.%f")
    assert date.timestamp() == pytest.approx(began / 1e9, abs=1e-3)
    assert (second["elapsed_s"], third["elapsed_s"]) == ("0.000000", "1.500000")
    assert third["alarms"] == "'-low, too hot"


def test_bad_use_is_refused_and_spoils_nothing(tmp_path):
    (path := tmp_path / "a.csv").write_text("precious")
    for name, message in ((path, "exists"), (tmp_path / "no" / "a.csv", "Cannot write")):
        with pytest.raises(FringelineError, match=message):
            Log(name)
    assert path.read_text() == "precious"
    with Log(str(path), overwrite=True) as log:
        for bad in ({"a": 1}, *(Result(numbers={"a": v}) for v in ("1,2", 1j, [1, 2], None))):
            with pytest.raises(FringelineError):
                log.write(bad)
        log.write(Result(numbers={"b": 2}))
    with pytest.raises(FringelineError, match="closed"):
        log.write(Result())
    assert [(row["b"], len(row)) for row in table(path)[1]] == [("2", len(FIXED) + 1)]


@pytest.mark.parametrize("moved", [False, True])
def test_a_file_that_took_the_logs_name_is_left_alone(moved, tmp_path):
    log = Log(path := tmp_path / "a.csv", lossless=True)
    log.write(Result(numbers={"a": 1}))
    path.rename(tmp_path / "b.csv") if moved else path.unlink()
    path.write_text("precious")
    with pytest.raises(FringelineError, match="after 1 rows"):
        log.write(Result(numbers={"b": 1}))
    assert log.finish()["missed"] == 1
    assert path.read_text() == "precious"


def test_a_disk_that_stands_still_holds_up_nobody_and_is_reported(tmp_path, monkeypatch, caplog):
    log, moving, append = Log(tmp_path / "a.csv"), threading.Event(), LogFile.append
    monkeypatch.setattr(LogFile, "append", lambda *given: moving.wait(20) and append(*given))
    monkeypatch.setattr("fringeline.store.log.BACKLOG_BYTES", 500)
    for n in range(200):
        log.write(Result(stamp=Stamp("a", n), numbers={"n": n}))
    assert table(log.path)[1] == []
    moving.set()
    wait_until(lambda: not log._waiting)
    log.write(Result(stamp=Stamp("a", 200), numbers={"late": 1, "n": 200}))
    with pytest.raises(FringelineError, match="too slow") as raised:
        log.close()
    rows = table(log.path)[1]
    assert f"lacks {201 - len(rows)} rows" in str(raised.value)
    assert all(row["n"] == row["sequence"] for row in rows)
    assert (rows[0]["n"], rows[-1]["late"], caplog.text.count("too slow")) == ("0", "1", 1)


@pytest.mark.parametrize("lossless", [False, True])
def test_a_row_of_100_numbers_is_cheap(lossless, tmp_path, rng):
    numbers = {f"cell{n}.mean_nm": float(value) for n, value in enumerate(rng.normal(size=100))}
    result, costs = Result(stamp=Stamp("a", 1, time.time_ns()), numbers=numbers), []
    with Log(tmp_path / "a.csv", lossless=lossless) as log:
        for _ in range(500):
            began = time.thread_time()
            log.write(result)
            costs.append(time.thread_time() - began)
    assert np.median(costs) < 150e-6


def test_the_viewers_export_follows_the_same_rules(tmp_path):
    trace, numbers = Trace(), {"Größe": math.nan, "stream": 1.5, "top": 7}
    trace.add(Result({"a": np.ones((2, 2))}, numbers=numbers), (0, 0, 2, 2))
    trace.export(tmp_path / "a.csv", Unit("rad"))
    (row,) = table(tmp_path / "a.csv")[1]
    assert (row["mean_rad"], row["Größe"], row["numbers.stream"]) == ("1", "", "1.5")
    assert (row["top"], row["box.top"]) == ("7.0", "0.0")
    assert (tmp_path / "a.csv").read_bytes().startswith(b"\xef\xbb\xbf")
