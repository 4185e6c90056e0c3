import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from fringeline import FringelineError
from fringeline.acquire.files import open_stack
from fringeline.acquire.options import ReadOptions

VALUES = np.random.default_rng(0).uniform(-3, 3, (6, 5)).round(3)


def text(values=VALUES, separator=",", mark=".", cell="{}", end="\n"):
    rows = (separator.join(cell.format(v).replace(".", mark) for v in row) for row in values)
    return "".join(row + end for row in rows)


def read(folder, content, **options):
    (folder / "a.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    (frame,) = open_stack(folder / "a.csv", ReadOptions(**options))
    return frame


def labelled(header, name):
    return header + "".join(name.format(n) + row for n, row in enumerate(text().splitlines(True)))


FORMS = {
    "byte order mark": "\ufeff" + text(end="\r\n"),
    "old Mac": text(end="\r"),
    "double spaced": text(end="\r\r\n"),
    "aligned": text(separator="", cell="{:16.7e}"),
    "quoted commas": text(mark=",", cell='"{}"'),
    "closing separator": text(separator=";", mark=",", end=";\n"),
    "title": "Phase, run 5 (2024-01-05)\n\n" + text(),
    "Windows title": "H\xf6he in \xb5m\n".encode("cp1252") + text(separator="\t").encode(),
    "padded title": "Exposure;5;;;\n;;;;\n" + text(separator=";") + ";;;;\nEnd;;;;\n",
    "comments": "# made by savetxt, 6 5\n" + text(separator=" "),
    "column names": "X0,X1,X2,X3,X4\n" + text(),
    "units row": "a,b,c,d,e\n-,-,-,-,-\n" + text(),
    "ImageJ": labelled(" ,X0,X1,X2,X3,X4\n", "Y{},"),
    "pandas": labelled(",0,1,2,3,4\n", "{},"),
    "pandas without index": "0,1,2,3,4\n" + text(),
    "coordinates": labelled("y/x,0.0,0.2,0.4,0.6,0.8\n", "1.{},"),
    "typeset minus": text().replace("-", "\u2212"),
}


@pytest.mark.parametrize("form", FORMS)
def test_tables_as_programs_save_them(form, tmp_path):
    np.testing.assert_array_equal(read(tmp_path, FORMS[form]), VALUES)


@given(
    values=arrays(float, (4, 3), elements=st.floats(-1e6, 1e6)),
    form=st.sampled_from([",.", ";,", ";.", "\t,", "\t.", " ,", " .", "|."]),
    title=st.sampled_from(["", "Phase map 3\n", "a;b;c\n"]),
)
def test_any_numbers_survive_any_separator(values, form, title, tmp_path):
    values[0, 0] = 0.5  # so that no row or column counts up by chance
    np.testing.assert_array_equal(read(tmp_path, title + text(values, *form)), values)


@pytest.mark.parametrize("missing", ["", "NaN", "#N/A"])
def test_missing_values_keep_their_place(missing, tmp_path):
    values = VALUES.copy()
    values[0] = values[1, :2] = values[3, 2] = np.nan
    np.testing.assert_array_equal(read(tmp_path, text(values).replace("nan", missing)), values)


def test_a_ramp_keeps_its_first_row_and_a_column_is_a_spectrum(tmp_path):
    ramp = np.add.outer(np.arange(5), np.arange(6))
    np.testing.assert_array_equal(read(tmp_path, text(ramp)), ramp)
    np.testing.assert_array_equal(read(tmp_path, "counts\n" + text(VALUES[:, :1])), VALUES.T[:1])


def test_a_doubtful_decimal_mark_is_asked_for(tmp_path):
    content = "1,234;2,500;999\n3,000;1,001;12\n"
    with pytest.raises(FringelineError, match=r"line 1, '1,234'.*--decimal"):
        read(tmp_path, content)
    assert read(tmp_path, content, decimal="comma")[0, 0] == 1.234
    assert read(tmp_path, content, decimal="point")[0, 0] == 1234
    assert read(tmp_path, "1.234,5;2;7\n3;4;9\n")[0, 0] == 1234.5
    with pytest.raises(FringelineError, match="one number or two"):
        read(tmp_path, "0,5\n1,25\n")
    assert read(tmp_path, "0,5\n1,25\n", decimal="comma").tolist() == [[0.5, 1.25]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (text() + "1,2\n" + text(VALUES[:2]), "Line 7 has 2 cells"),
        ("1,2,#DIV/0!,4,5\n" + text(), "Line 1, column 3: '#DIV/0!'"),
        ("#DIV/0!,2,7,4,5\n" + text(), "Line 1, column 1: '#DIV/0!'"),
        (text() + "\n" + text(), "2 tables of 6 rows"),
        ("0,5;1,5;3\n2.5;1,5;4\n", "Line 2 has '.'"),
        (text().encode("utf-16"), "UTF-8"),
        ("only words\n", "no table"),
        ("", "no table"),
        ("1,2,3\n" * 20_000, "8192"),
        ("1," * 9000 + "1\n", "8192"),
        ("1," * 900_000, "8192"),
    ],
    ids=range(11),
)
def test_a_faulty_table_names_the_cause(content, message, tmp_path):
    with pytest.raises(FringelineError, match=message):
        read(tmp_path, content)


def test_axes_of_wavelengths_are_no_pixels(tmp_path):
    rows = np.column_stack([np.arange(6), VALUES])
    np.testing.assert_array_equal(read(tmp_path, ",800,801,803,806,810\n" + text(rows)), VALUES)


@pytest.mark.parametrize("header", ["", "nm,counts\n", ",0\n"])
def test_a_spectrum_beside_its_axis(header, tmp_path):
    rows = np.column_stack([[800, 801, 803, 806, 810, 815], VALUES[:, 0]])
    np.testing.assert_array_equal(read(tmp_path, header + text(rows)), VALUES.T[:1])


def test_a_list_of_points_is_no_frame(tmp_path):
    rows = [(x, y, value) for (y, x), value in np.ndenumerate(VALUES)]
    with pytest.raises(FringelineError, match="5 x 6 points"):
        read(tmp_path, "x,y,z\n" + text(rows))
