"""The analyst's own tables, from frames and from files as people save them."""

import gzip
import zipfile
from datetime import date, datetime, time, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import veilsum
from veilsum._answers import notes_of
from veilsum._own_tables import own_table

CLEAN = "day,temp,hours,frost,station\n2013-01-02,-1.5,3,true,007\n2013-01-13,1204.25,,false,Köln\n"
WEATHER = {
    "day": pa.array([date(2013, 1, 2), date(2013, 1, 13)]),
    "temp": pa.array([Decimal("-1.5"), Decimal("1204.25")], pa.decimal128(18, 2)),
    "hours": pa.array([3, None]),
    "frost": pa.array([True, False]),
    "station": pa.array(["007", "Köln"]),
}
GERMAN = "day;temp;hours;frost;station\r\n02.01.2013;-1,5;3;TRUE;007\r\n13.01.2013;1.204,25;NA;False;Köln\r\n"


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "table").write_bytes(content.encode() if isinstance(content, str) else content)
        return own_table(tmp_path / "table", "weather")

    return read


def column(*cells, header="x"):
    return f"n,{header}\n" + "".join(f'a,"{cell}"\n' for cell in cells)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        GERMAN,
        gzip.compress(CLEAN.encode(), mtime=0),
        CLEAN.replace(",", "\t").encode("utf-16"),
        "\ufeffWeather in January\n\n" + CLEAN.replace("\n", ",,\n,,,\n"),
        CLEAN.replace("2013-01-02", "1/2/2013").replace("2013-01-13", "1/13/2013"),
        CLEAN.replace("2013-01-02", "2 Jan 2013").replace("2013-01-13", "20130113"),
        CLEAN.replace("-1.5", "(1.5 °C)").replace("1204.25", '"1,204.25 °C"'),
        CLEAN.replace("true", " Yes ").replace("false", "no"),
    ],
    ids=range(9),
)
def test_a_file_gives_one_table_however_it_is_saved(read, content):
    assert read(content) == pa.table(WEATHER)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["007", "12"], ["007", "12"]),
        (["12345678901234567890", "1"], ["12345678901234567890", "1"]),
        (["+441632960000"], ["+441632960000"]),
        (["NA", "NO", ""], ["NA", "NO", None]),
        (["1 bed", "2 bed"], ["1 bed", "2 bed"]),
        (["12-34-56", "65-43-21"], ["12-34-56", "65-43-21"]),
        ([-(2**63), "+5", "-"], [-(2**63), 5, None]),
        (["1e-3", "2E2"], [Decimal("0.001"), Decimal(200)]),
        (["5%", "10%"], [5, 10]),
        (["0.30000000000000004", "100"], [0.1 + 0.2, 100.0]),
        (["07:00", "7:30 pm"], [time(7), time(19, 30)]),
        (["2013-01-01", "2013-01-01 24:00"], [datetime(2013, 1, 1), datetime(2013, 1, 2)]),
        (["2013-07-01T01:00+01:00", "1 July 2013 0:00 UTC"], [datetime(2013, 7, 1, tzinfo=timezone.utc)] * 2),
    ],
    ids=str,
)
def test_a_column_gets_the_type_of_its_cells(read, cells, values):
    found = read(column(*cells))["x"].to_pylist()
    assert found == values and list(map(type, found)) == list(map(type, values))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (column("01/02/2013", "01/03/2013"), 'line 2, column "x": "01/02/2013" may have the day or the month first'),
        (column("13/02/2013", "02/13/2013"), "line 3.*has the month first, but line 2"),
        (column("2013-01-01", "2013-01-02", "Total"), 'line 4.*"Total" is not a date'),
        (column("2013-02-28", "2013-02-30"), "not a valid date"),
        (column("2013-01-01 10:00Z", "2013-01-01 11:00"), "has no offset, but line 2 has one"),
        (column("2013-01-01 10:00 CET"), "is in CET"),
        (column("1.5", "2.5", "3..5"), 'line 4.*"3..5" is not a number'),
        (column("1,234", "2,345"), "may have decimals or thousands"),
        (column("1.5 kW", "2.5 MW"), "mixed units"),
        (column("1e999"), "too large"),
        (CLEAN.encode("cp1252"), "another encoding\n  fix: save it as UTF-8"),
        (CLEAN.partition("\n")[2], "is a value where a column's name should be"),
        ("flat,0.28\nnight,0.09\n", "is a value where a column's name should be"),
        (column(41276, 41277, header="Date"), "a spreadsheet's day number"),
        ("day,rain\n,mm\n2013-01-01,1\n2013-01-02,2\n", "line 2: the row has words where the others have values"),
        ("a,A\n1,2\n", "both headed"),
        ("a,b\n1,2\n3,4\n5\n", "the row has 1 cell"),
        ("", "empty"),
        (b"PAR1\x15 cut short", "damaged"),
        (",".join(f"c{place}" for place in range(4097)), "limit of 4,096 columns"),
    ],
    ids=range(20),
)
def test_a_file_that_is_wrong_or_ambiguous_is_refused(read, content, cause):
    with pytest.raises(veilsum.InputError, match=cause):
        read(content)


@pytest.mark.parametrize(
    ("content", "note"),
    [
        ("Weather\n" + CLEAN, "skipped 1 row above the header"),
        (CLEAN + ",-,-,,\n", "skipped 1 row with no value"),
        (column("01.02.2013"), "read dates as day, month, year"),
        (column("1", "2", "3+"), 'as text, since line 4 has "3+"'),
        (column("$1", "$2"), 'without "$"'),
        (column("0.12345678901234567891"), "to floats"),
    ],
)
def test_what_is_assumed_is_noted(read, content, note):
    (found,) = notes_of(read(content))
    assert note in found


def test_headers_may_be_years_or_missing(read):
    assert read(",2012,2013\n0,1,2\n").to_pylist() == [{"column1": 0, "2012": 1, "2013": 2}]
    assert read("a,b\n").column_names == ["a", "b"]


def test_a_workbook_keeps_its_numbers_beside_text_with_decimal_commas(tmp_path):
    def text(word):
        return f'<c t="inlineStr"><is><t>{word}</t></is></c>'

    rows = [text("a") + text("b"), text("1,5") + "<c><v>1.234</v></c>"]
    link = '<Relationships><Relationship Id="r" Type="{}" Target="{}"/></Relationships>'.format
    kinds = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w") as book:
        book.writestr("_rels/.rels", link(f"{kinds}/officeDocument", "xl/workbook.xml"))
        book.writestr("xl/_rels/workbook.xml.rels", link(f"{kinds}/worksheet", "worksheets/a.xml"))
        book.writestr("xl/workbook.xml", '<workbook><sheets><sheet name="a" r:id="r"/></sheets></workbook>')
        cells = "".join(f"<row>{row}</row>" for row in rows)
        book.writestr("xl/worksheets/a.xml", f"<worksheet><sheetData>{cells}</sheetData></worksheet>")
    assert own_table(tmp_path / "a.xlsx", "a").to_pylist() == [{"a": Decimal("1.5"), "b": Decimal("1.234")}]


def test_frames_and_parquet_keep_their_types(tmp_path):
    table = pa.table(WEATHER)
    pq.write_table(table, tmp_path / "weather")
    frame = table.to_pandas().astype({"hours": "Int64", "station": "category"}).set_index("day")
    for data in [table, table.to_pydict(), pl.from_arrow(table), frame, tmp_path / "weather"]:
        assert own_table(data, "weather").to_pylist() == table.to_pylist()


def test_an_index_is_kept_unless_it_only_numbers_the_rows():
    frame = pd.DataFrame({"price": [0.5, np.nan]})
    assert own_table(frame, "t").to_pydict() == {"price": [0.5, None]}
    assert own_table(frame.rename_axis("hour")["price"], "t").to_pydict() == {"hour": [0, 1], "price": [0.5, None]}
    days = pd.date_range("2013-01-01", periods=2, tz="Europe/London", unit="ns")
    assert own_table(frame.set_index(days), "t").schema.field("index").type == pa.timestamp("us", "Europe/London")
    assert own_table(frame.set_index("price", drop=False), "t").column_names == ["price"]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ([1, 2], "a list is not a table"),
        (pl.LazyFrame({"a": [1]}), "collect a lazy frame"),
        ({"a": [1], "b": [1, 2]}, "differ in length"),
        ({"a": "text"}, "a str is not a column"),
        ({"a": [1], "A": [2]}, "two columns are called 'A'"),
        ({}, "no columns"),
        ({"a": [date(2013, 1, 1), datetime(2013, 1, 1, 5)]}, "mixes dates"),
        (pd.DataFrame({"a": [1, "x"]}), "t, column 'a'"),
        (pd.DataFrame({"a": pd.period_range("2013", periods=1, freq="M")}), "pandas.period"),
        ("/", "is a folder"),
        ("no such file.csv", "cannot read no such file.csv"),
    ],
    ids=range(11),
)
def test_what_is_no_table_is_refused(data, cause):
    with pytest.raises(veilsum.InputError, match=cause):
        own_table(data, "t")


def test_a_short_parquet_file_cannot_spell_a_huge_table(tmp_path):
    pq.write_table(pa.table({str(name): pa.nulls(200_000, pa.int8()) for name in range(51)}), tmp_path / "huge")
    with pytest.raises(veilsum.InputError, match="limit of 10,000,000 cells"):
        own_table(tmp_path / "huge", "t")


@pytest.mark.parametrize("rest", ["3,4,5\n", "3,4,5\n6,7\n", "x,y,z\n6,7\n", "3,4,5\n6,7,8\n"])
def test_a_row_with_a_cell_too_many_does_not_become_the_header(tmp_path, rest):
    (path := tmp_path / "ragged.csv").write_text("a,b\n1,2\n" + rest)
    with pytest.raises(veilsum.InputError, match="line [34]"):
        own_table(path, "ragged")
