"""Files as people save them: the clean table, or a message that names the cause."""

import datetime
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eqfinder import example, fit, read_table
from eqfinder.data.tables import sources
from eqfinder.data.tables.cells import TableError

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

TABLE = example().set_index("Year")
CLEAN = TABLE.to_csv(lineterminator="\n")
HEAD, BODY = CLEAN.split("\n", 1)
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "data.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, **options)

    return read


def series(times, label="Date"):
    return f"{label};x\n" + "".join(f"{time};{i * i}\n" for i, time in enumerate(times))


def assert_clean(table):
    np.testing.assert_array_equal(table.index, TABLE.index)
    np.testing.assert_array_equal(table, TABLE)


FORMS = {
    "clean": CLEAN,
    "decimal commas": GERMAN,
    "tabs with decimal commas": GERMAN.replace(";", "\t"),
    "spaces with decimal commas": GERMAN.replace(";", " "),
    "aligned": TABLE.reset_index().to_string(index=False),
    "aligned with row numbers": TABLE.reset_index().to_string(),
    "aligned with units": "Year Hare (k) Lynx [k]\n" + BODY.replace(",", " "),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 unmarked": CLEAN.encode("utf-16-be"),
    "windows": ("Zählung\n" + GERMAN).replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "comments": '# a "note, of sorts\n' + CLEAN.replace("1905", "% gap\n\n1905"),
    "titles": "Pelts, 1900 to 1920\nRate,100\nRange,0,80\n,,\n" + CLEAN,
    "declared separator": "sep=;\n" + GERMAN,
    "units row": f"{HEAD}\nyear,thousands,thousands\n{BODY}",
    "group row": "When,Prey,Predator\n" + CLEAN,
    "commented header": f"# {HEAD}\n{BODY}",
    "repeated header": CLEAN.replace("1910", f"{HEAD}\n1910"),
    "footer": CLEAN + "Total,715.7,423.0\nSource: Hewitt 1921\n",
    "trailing separators": CLEAN.replace("\n", ",,\n") + ",,,,\n",
    "row numbers": TABLE.reset_index().to_csv(),
    "row numbers from R": HEAD + "".join(f"\n{i},{s}" for i, s in enumerate(BODY.split(), 1)),
    "notes": TABLE.assign(Site="North, 2", Note=["wet\nyear"] + [""] * 20).to_csv(),
    "notes full of numbers": TABLE.assign(Note="17 C, 45 m, plots 1 2 3 4").to_csv(),
    "units in cells": TABLE.map("{} kg".format).to_csv(),
    "exponents": TABLE.to_csv(float_format="%.3E"),
    "unfamiliar time": CLEAN.replace("Year", "Season"),
}
FORMS["markdown"] = "|Year|Hare|Lynx|\n|---|--:|---|\n" + "".join(
    f"| {line.replace(',', ' | ')} |\n" for line in BODY.split()
)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_table(read, form):
    table = read(FORMS[form])
    assert_clean(table)
    assert [label[:4] for label in table] == ["Hare", "Lynx"]


def test_labels_may_be_absent_numbers_or_several_words(read):
    assert_clean(read(BODY))
    assert list(read(BODY, columns=["column3"])) == ["column3"]
    assert list(read("time,450,520\n" + BODY)) == ["450", "520"]
    wide = read("Year   Snowshoe hare   Lynx\n" + BODY.replace(",", "   "))
    assert list(wide) == ["Snowshoe hare", "Lynx"]


@pytest.mark.parametrize("cell", ["", "NA", "n/a", "NaN", "-", "?", "null", "#N/A", "#DIV/0!", "—"])
def test_missing_values(read, cell):
    table = read(CLEAN.replace("30.0", cell))
    assert np.isnan(table.iloc[0, 0]) and table.count().tolist() == [20, 21]


@pytest.mark.parametrize(
    ("cell", "value"),
    [("−3.5", -3.5), ("(3.5)", -3.5), ("3.5-", -3.5), ('"1,234"', 1234), ("1 234.5", 1234.5)],
)
def test_spellings_of_numbers(read, cell, value):
    assert read(CLEAN.replace("30.0", cell)).iloc[0, 0] == value


@pytest.mark.parametrize(
    "cell", ["about 30", "inf", "3O.0", "30x", "10³", "<0.1", "1e999", "3.0.0"]
)
@pytest.mark.parametrize(("old", "line"), [("30.0", 2), ("27.1", 12), ("24.7", 22)])
def test_a_bad_cell_is_named(read, cell, old, line):
    with pytest.raises(ValueError, match=f"line {line}, column 'Hare', holds '{cell}'"):
        read(CLEAN.replace(old, cell))
    assert list(read(CLEAN.replace(old, cell), columns=["lynx"])) == ["Lynx"]


@pytest.mark.parametrize(
    "form",
    ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y/%m/%d", "%d %b %Y", "%B %d, %Y", "%Y%m%d"]
    + ["%d-%b-%y", "%m/%d/%Y %I:%M %p", "%Y-%m-%dT%H:%M:%SZ", "%d.%m.%Y;%H:%M", "%Y;%m;%d"],
)
def test_spellings_of_dates(read, form):
    dates = pd.date_range("2024-01-03", periods=9, freq="125h" if ":" in form else "5D")
    label = ["Date", "Date;Time", "Year;Month;Day"][form.count(";")]
    assert read(series(dates.strftime(form), label)).index.tolist() == dates.tolist()


def test_times_of_day_run_on_past_midnight(read):
    with pytest.warns(UserWarning, match="counted time in seconds"):
        table = read(series(["23:30", "23:50", "00:10", "00:30:30"], "Clock"))
    assert np.diff(table.index).tolist() == [1200, 1200, 1230]
    assert read(series(["0:59.5", "1:00.0", "1:00.5"], "Lap")).index.tolist() == [59.5, 60, 60.5]


@pytest.mark.parametrize(
    ("content", "flag", "option", "check"),
    [
        (series(["01/02/2024", "01/03/2024"]), "dates", "dmy", lambda t: t.index[1].month == 3),
        ("t;x\n0;1,234\n1;2,345\n", "decimal", ",", lambda t: t.x[0] == 1.234),
        ("t\tx\n0\t950\n1\t2.345\n", "decimal", ",", lambda t: t.x[1] == 2345),
        ("a,b\n1,5\n2,3\n4,2\n8,1\n", "time", "a", lambda t: t.index[3] == 8),
        ("a,b\n1,5\n2,3\n4,2\n8,1\n", "time", False, lambda t: list(t) == ["a", "b"]),
        ("t,site,x\n0,A,1\n0,B,2\n1,A,3\n1,B,4\n", "run", "site", lambda t: t.site.nunique() == 2),
        ("x\n3,5\n2,25\n4,75\n", "separator", "tab", lambda t: t.x[1] == 2.25),
        ("0,1,2\n" + BODY, "header", 1, lambda t: len(t) == 21),
    ],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(read, content, flag, option, check):
    with pytest.raises(ValueError, match=f"--{flag}"):
        read(content)
    assert check(read(content, **{flag: option}))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows of numbers"),
        (HEAD, "no rows of numbers"),
        (CLEAN.replace("47.2", "47,2"), "line 3 has 4 cells"),
        (CLEAN.replace("47.2", "").replace(",", " "), "line 3 has 2 cells"),
        (CLEAN.replace("1901", ""), "line 3, column 'Year', is empty"),
        (CLEAN.replace("1900", "19OO"), "line 2, column 'Year'"),
        (CLEAN.replace("47.2", '"47.2'), "line 3 opens a quotation"),
        (GERMAN.replace("47,2", "47.2"), "line 3.*decimal mark is ','"),
        (series(["2024-02-28", "2024-02-30", "2024-03-01"]), "line 3, column 'Date'"),
        (b"\xd0\xcf\x11\xe0", "save it as CSV or xlsx"),
        (b"PK\x03\x04 and no more", "damaged"),
        ("1\n" * 1_100_000, "over 1,001,000 lines"),
    ],
    ids=range(12),
)
def test_faults_are_named(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


def test_what_is_left_out_or_guessed_is_told(read):
    with pytest.warns(UserWarning, match="left out 'Site', 'Note'"):
        read(FORMS["notes"])
    with pytest.warns(UserWarning, match="took the column 'Season' as the time"):
        read(FORMS["unfamiliar time"])
    with pytest.warns(UserWarning, match="footer, at line 23, 24"):
        read(FORMS["footer"])


def test_oversized_files_are_refused_unread(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "MAX_BYTES", 10_000)
    (tmp_path / "big.csv").write_text(CLEAN * 100)
    with zipfile.ZipFile(tmp_path / "big.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sheet.xml", " " * 20_000)
    for name in ("big.csv", "big.xlsx"):
        with pytest.raises(ValueError, match="over 10,000 bytes"):
            read_table(tmp_path / name)


def test_workbooks(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "data.xlsx"
    book.active.append(["Notes on the count", 2024])
    page = book.create_sheet("Pelts")
    for row in [["Pelts"], [], [None, "Year", "Hare", "Lynx"]]:
        page.append(row)
    for year, hare, lynx in TABLE.itertuples():
        page.append([None, year, hare, str(lynx)])
    page["G6"] = 34.08
    book.save(path)
    assert_clean(read_table(path))
    page = book.create_sheet("Dated")
    days = [datetime.datetime(2024, 1, day) for day in range(1, 7)]
    for row in [["When", "x"], *([day, 1.234] for day in days)]:
        page.append(row)
    book.save(path)
    with pytest.raises(ValueError, match="--sheet"):
        read_table(path)
    assert read_table(path, sheet="Dated").x.to_dict() == dict.fromkeys(days, 1.234)


PIECES = [
    *',;\t |"\n\r#-.:/e(0159\x00é',
    "NA",
    "time",
    "Month",
    "1/2/2024",
    "12:30",
    "1e999",
    "\n\n",
]
EDITS = st.lists(st.tuples(st.integers(0, 400), st.integers(0, 40), st.sampled_from(PIECES)))
DATED = series(pd.date_range("2024-01-03", periods=9, freq="125h").strftime("%d/%m/%Y %H:%M"))
DAMAGED = st.tuples(st.sampled_from([CLEAN, GERMAN, FORMS["aligned"], DATED, ""]), EDITS)


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(st.binary(max_size=60) | DAMAGED)
def test_the_reader_answers_or_raises_its_own_error(tmp_path_factory, content):
    if isinstance(content, tuple):
        text, edits = content
        for start, length, piece in edits:
            text = text[:start] + piece + text[start + length :]
        content = text.encode()
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes(content)
    try:
        table = read_table(path)
    except TableError as error:
        assert ";" in str(error)  # what was found, and then the remedy
    else:
        assert table.size and not table.index.hasnans and not np.isinf(table.to_numpy()).any()


@pytest.mark.parametrize(("cell", "flag"), [("<0.5", "Hare=0.5:"), (">= 90", "Hare=:90")])
def test_a_cell_beyond_a_limit_is_told_to_declare_it(read, cell, flag):
    with pytest.raises(ValueError, match=f"line 2, .* a sensor's limit.*--limits {flag}$"):
        read(CLEAN.replace("30.0", cell))
    with pytest.raises(ValueError, match=f"row 1 .* a sensor's limit.*--limits {flag}$"):
        fit("Hare' = -k*Hare", {"t": [0, 1], "Hare": [1, cell]})
