"""Files as people save them give the clean file's values, or a message that names the cause."""

import datetime as dt
import gzip
import io
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from gramian.io import delimited, quick_csv
from gramian.io.tables import open_table

CLEAN = (
    "price,day,kind,sold\n"
    "1234.5,2024-01-13,Café,true\n"
    ",2024-02-03,None,false\n"
    "-3.25,2024-03-04,,true\n"
    "22345,,NATO,false\n"
)
EXPECTED = pl.DataFrame(
    {
        "price": [1234.5, None, -3.25, 22345],
        "day": [dt.date(2024, 1, 13), dt.date(2024, 2, 3), dt.date(2024, 3, 4), None],
        "kind": ["Café", "None", None, "NATO"],
        "sold": [True, False, True, False],
    }
)
NAMES = EXPECTED.columns
SEMICOLONS = CLEAN.replace(",", ";")


def with_days(spelling):
    text = CLEAN
    for day in EXPECTED["day"].drop_nulls():
        text = text.replace(day.isoformat(), day.strftime(spelling))
    return text


SAME = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": SEMICOLONS,
    "decimal commas": SEMICOLONS.replace(".", ","),
    "thousands points": SEMICOLONS.replace(".", ",").replace("1234", "1.234").replace("22", "22."),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"').replace("22345", '"22,345"'),
    "typographic minus": CLEAN.replace("-3.", "−3."),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "blank rows": "\n" + CLEAN.replace("true\n", "true\n\n,,,\n  \n") + "\n,,,\n",
    "title": "Sales by price\n\n" + CLEAN,
    "padded title": "price,,,\nExported,2024,,\n,,,\n" + CLEAN,
    "separator line": "sep=;\n" + SEMICOLONS,
    "NA": CLEAN.replace("\n,", "\nn/a,").replace(",,", ",NA,"),
    "letter case": CLEAN.replace("price,day", "PRICE ,Day").replace("true", "TRUE"),
    "padding": CLEAN.replace(",", " , "),
    "quotes": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "spaced quotes": CLEAN.replace(",NATO", ', "NATO"'),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators in rows": CLEAN.replace("e\n", "e,\n"),
    "index column": "," + CLEAN.replace("\n", "\n7,").removesuffix("7,"),
    "separate accents": CLEAN.replace("é", "e\u0301"),
} | {
    spelling: with_days(spelling)
    for spelling in ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y/%m/%d", "%d %b %Y", '"%B %d, %Y"']
}

REFUSED = {
    "mostly numbers, but .*line 4 holds 'oops'": CLEAN.replace("-3.25", "oops"),
    "line 6 holds '#DIV/0!'": "Title\n\n" + CLEAN.replace("-3.25", "#DIV/0!"),
    "line 5 holds '3.25-'": CLEAN.replace("-3.25", "3.25-").replace("None", '"No\nne"'),
    "mostly dates, but .*line 3 holds '2024-02-30'": CLEAN.replace("02-03", "02-30"),
    "ambiguous: .*line 2 holds '12/01/2024'": with_days("%d/%m/%Y").replace("13/", "12/"),
    "ambiguous: .*line 2 holds '1.234'": "price;day;kind;sold\n1.234;;;\n12;;;\n",
    "ambiguous: .*line 3 holds '1,234'": 'price,day,kind,sold\n12,,,\n"1,234",,,\n',
    "units or signs: .*line 2 holds '1.5 kg'": "price,day,kind,sold\n1.5 kg,,,\n2 kg,,,\n",
    r"units or signs: .*'\$15'": "price,day,kind,sold\n$15,,,\n$20,,,\n",
    "unclear spelling: .*'13th Jan 2024'": with_days("%dth %b %Y"),
    "unclear spelling: .*'13/01/65'": with_days("%d/%m/65"),
    "line 4 has 5 fields, but the header has 4": CLEAN.replace("-3.25", "-3,25"),
    "line 5 has 2 fields": CLEAN[:-12],
    "line 3 is not valid CSV": CLEAN.replace("None", '"None'),
    "line 6 starts with 'Total'": CLEAN + "Total,,,\n",
    "line 7 starts with 'Total'": CLEAN + "\nTotal,,,7\n,,,\nTotals may not add up,,,\n",
    r"mostly numbers, but .*line 2 holds '\.'": "price,day,kind,sold\n.,,,\n1.5,,,\n.,,,\n",
    "'price' could mean": CLEAN.replace("\n", ",1\n").replace("sold,1", "sold,price"),
    "no column 'price' .* Did you mean 'prices'": CLEAN.replace("price", "prices"),
    "is empty": "\n",
}


@pytest.fixture
def save(tmp_path):
    def save(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 4096)
    monkeypatch.setattr(delimited, "_HEAD_BYTES", 1024)


def read(data, names=NAMES, **options):
    return open_table(data, names, **options).read(names)


@pytest.mark.parametrize("variant", SAME)
def test_variants_give_the_clean_values(save, variant):
    table = open_table(save(SAME[variant]), NAMES)
    assert table.columns == NAMES
    assert_frame_equal(table.read(NAMES), EXPECTED)
    assert_frame_equal(pl.concat(table.batches(NAMES[::-1])), EXPECTED[NAMES[::-1]])


@pytest.mark.parametrize("variant", ["title", "padded title", "decimal commas", "blank rows"])
def test_the_header_is_found_without_hints(save, variant):
    assert open_table(save(SAME[variant])).columns == NAMES


@pytest.mark.parametrize("message", REFUSED)
def test_doubtful_files_get_a_message(save, message):
    with pytest.raises(ValueError, match=message):
        read(save(REFUSED[message]))
    with pytest.raises(ValueError, match=message):
        list(open_table(save(REFUSED[message]), NAMES).batches(NAMES))


@pytest.mark.parametrize("ending", ["", "\n"])
def test_a_clean_file_is_parsed_once_and_natively(save, monkeypatch, ending):
    path = save("x,k,z\n" + '1.5,"a, b",NA\n2,c,\n3,d,4\n' * 20_000 + ending)
    sizes, read_csv = [], pl.read_csv

    def counted(source, **options):
        sizes.append(len(source) if isinstance(source, bytes) else source.stat().st_size)
        return read_csv(source, **options)

    monkeypatch.delattr(delimited.DelimitedFile, "_parse_slowly")
    monkeypatch.setattr(pl, "read_csv", counted)
    assert read(path, ["x", "k", "z"]).height == 60_000
    assert sum(sizes) < path.stat().st_size + 1.1 * delimited._HEAD_BYTES


@pytest.mark.parametrize("opening", ["", "\ufeffA title\r\n\n"])
def test_only_polars_reads_a_clean_file_of_numbers(save, monkeypatch, opening):
    path = save(opening + "x,y\n" + "1.5,2\n,4\n" * 50_000)
    table = open_table(path, ["x", "y"])
    table.settle(["x", "y"])
    monkeypatch.delattr(delimited, "record_blocks")
    for search in ("has", "tally", "are_plain"):
        monkeypatch.delattr(quick_csv.Lines, search)
    assert table.read(["x", "y"]).rows() == [(1.5, 2), (None, 4)] * 50_000


def test_a_header_that_starts_like_compressed_data(save):
    assert read(save("x^2,y\n1,2\n"), ["x^2", "y"]).rows() == [(1, 2)]


@pytest.mark.parametrize("names", [["a"], ["a", "b", "c"]])
@pytest.mark.parametrize("row", ["1,2,x,4", "1,2", "1"])
def test_ragged_rows_are_found_beyond_the_columns_read(save, small_blocks, row, names):
    with pytest.raises(ValueError, match="line 2002 has"):
        read(save("a,b,c\n" + "1,2,x\n" * 2000 + row + "\n1,2,x\n"), names)


def test_inch_marks_swallow_no_rows(save):
    path = save('a,c\n1,nail 5" x\n2,y\n3,bolt 6" z\n4,k\n')
    assert read(path, ["a"])["a"].to_list() == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("early", "late", "first", "last"),
    [
        ("1", "2.5", 1, 2.5),
        ("", "word", None, "word"),
        ("1", "1,5", 1, 1.5),
        ("01/02/2024", "01/31/2024", dt.date(2024, 1, 2), dt.date(2024, 1, 31)),
        ("1", "null", 1, None),
    ],
)
def test_the_last_row_counts_towards_the_type(save, small_blocks, early, late, first, last):
    path = save("a;b\n" + f"{early};x\n" * 3000 + f"{late};x\n")
    batches = list(open_table(path).batches(["a"]))
    assert len(batches) > 1
    assert pl.concat(batches)["a"].to_list() == [first] * 3000 + [last]


def test_a_late_change_of_type_is_followed_or_refused(save, small_blocks):
    path = save("a,b\n" + "1,x\n" * 2000 + "word,x\n" * 3000)
    assert read(path, ["a"])["a"].to_list() == ["1"] * 2000 + ["word"] * 3000
    with pytest.raises(ValueError, match="starts with numbers but changes type"):
        list(open_table(path).batches(["a"]))
    with pytest.raises(ValueError, match="line 3002 holds '12o'"):
        read(save("a,b\n" + "1,x\n" * 3000 + "12o,x\n"), ["a"])


def test_a_column_found_to_be_text_keeps_its_zeros(save, small_blocks):
    cells = ["007"] * 400 + ["word"] * 5000 + ["007"] * 2000
    path = save("a,b\n" + "".join(f"{cell},x\n" for cell in cells))
    assert pl.concat(open_table(path).batches(["a"]))["a"].to_list() == cells


def test_numbers_sorted_below_a_word_do_not_become_a_category(save, small_blocks):
    with pytest.raises(ValueError, match=r"mostly numbers, but .*line 2 holds 'unknown'"):
        read(save("a,b\n" + "unknown,x\n" * 1500 + "12,x\n" * 5000), ["a"])


def test_identifiers_and_labels_keep_every_character(save):
    columns = {
        "huge": ["18446744073709551614", "18446744073709551615", "1"],
        "hash": ["12345678", "1234e567", "68fd1e64"],
        "term": ["36 months", "60 months", "36 months"],
        "zip": ["02134", "02135", "A1"],
        "*": ["Main St 2024", "Marble Arch 2025", "Zone 2026"],
        "long": [2**60, 2**60 + 1, 1],
    }
    path = save(pl.DataFrame(columns).write_csv())
    assert read(path, list(columns), text=["zip"]).to_dict(as_series=False) == columns


@pytest.mark.parametrize("twin", ["north", "North.", "Ｎorth"])
def test_levels_that_are_nearly_the_same_get_a_warning(save, twin):
    path = save(f"k\nNorth\nSouth\n{twin}\n")
    with pytest.warns(UserWarning, match=f"both 'North' and '{twin}'"):
        assert read(path, ["k"])["k"].n_unique() == 3
    assert read(path, ["k"], text=["k"])["k"].n_unique() == 3


def test_times_of_day_and_zones(save):
    cells = ["2024-01-13", "2024-01-13T05:06:07.25Z", "2024-01-13 12:30 AM", "2024-01-13 1:00 pm"]
    found = read(save("\n".join(["t", *cells, "2024-01-13 01:00:00+05:30"])), ["t"])["t"]
    hours = [(moment - dt.datetime(2024, 1, 13)) / dt.timedelta(hours=1) for moment in found]
    assert hours == pytest.approx([0, 5 + 6 / 60 + 7.25 / 3600, 0.5, 13, -4.5])


def test_empty_rows_can_be_kept_for_prediction(save):
    for text in ("a,b\n1,2\n,\n\n3,4\n,\n", 'a\n1\n\n3\n""\n\n'):
        assert read(save(text), ["a"], keep_empty=True)["a"].to_list() == [1, None, 3, None]


@pytest.mark.parametrize("others", [['"1,2"', "3", "4"], ['"1,2"', '"2,3"', "none of them"]])
def test_a_list_in_another_column_does_not_set_the_decimal_mark(save, others):
    def with_sizes(*sizes):
        return save("\n".join(["size,tags", *map(",".join, zip(sizes, others, strict=True))]))

    assert read(with_sizes("1.125", "2.250", "3"), ["size"])["size"].to_list() == [1.125, 2.25, 3]
    with pytest.raises(ValueError, match="ambiguous"):
        read(with_sizes('"1,125"', '"2,250"', "3"), ["size"])


def test_a_workbooks_own_numbers_durations_and_totals(tmp_path):
    def book_with(*last_rows):
        with xlsxwriter.Workbook(path := tmp_path / "a.xlsx") as book:
            sheet = book.add_worksheet()
            for index, row in enumerate([["tags", "size"], ["1,2", 1.125], ["2,3", 2], *last_rows]):
                sheet.write_row(index, 0, row)
            for j, layout in enumerate(["[h]:mm", "hh:mm"], 2):
                style = book.add_format({"num_format": layout})
                sheet.write_column(0, j, [layout, 0.25, 70.5 if j == 2 else 0.5], style)
        return path

    found = read(book_with(), ["size", "[h]:mm", "hh:mm"])
    assert found.rows() == [(1.125, 0.25, 0.25), (2, 70.5, 0.5)]
    with pytest.raises(ValueError, match="row 4 starts with 'Total'"):
        read(book_with(["Total", 3.125], [], ["Source: a survey"]), ["size"])


def test_letter_case_counts_only_where_it_tells_columns_apart(save):
    path = save("ab,AB,c\n1,2,3\n")
    assert read(path, ["AB", "ab", "C"]).row(0) == (2, 1, 3)
    with pytest.raises(ValueError, match="could mean"):
        read(path, ["Ab"])
    with pytest.raises(ValueError, match="no column 'C'"):
        read(path, ["c", "C"])


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_must_be_named(save, encoding):
    path = save(CLEAN.encode(encoding))
    assert_frame_equal(read(path, encoding=encoding), EXPECTED)
    with pytest.raises(ValueError, match=r"not UTF-8 text.*--encoding"):
        read(path)


def test_gzip_and_standard_input(save, monkeypatch):
    packed = gzip.compress(CLEAN.encode())
    assert_frame_equal(read(save(packed, "a [1].CSV.gz")), EXPECTED)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(packed)))
    table = open_table("-")
    assert_frame_equal(table.read(NAMES), EXPECTED)
    assert_frame_equal(table.read(NAMES), EXPECTED)
    with pytest.raises(ValueError, match=r"cut.gz is damaged or cut short"):
        read(save(packed[:-12], "cut.gz"))


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_several_files(tmp_path, suffix):
    def write(frame, name):
        getattr(frame, f"write_{suffix}")(tmp_path / f"{name}.{suffix}")

    write(EXPECTED[:0], "a")
    write(EXPECTED[:3], "b")
    write(EXPECTED[3:][NAMES[::-1]].cast({"price": pl.Int32}), "c")
    table = open_table(f"{tmp_path}/*.{suffix}", NAMES)
    assert_frame_equal(table.read(NAMES), EXPECTED)
    assert_frame_equal(pl.concat(table.batches(NAMES)), EXPECTED)
    assert table.read([]).height == 4
    write(EXPECTED.drop("sold"), "d")
    with pytest.raises(ValueError, match=f"d.{suffix} has other columns .* lacks 'sold'"):
        open_table(f"{tmp_path}/*.{suffix}")


def test_damaged_or_mismatched_parquet_files_are_named(tmp_path, save):
    EXPECTED.write_parquet(good := tmp_path / "good.parquet")
    with pytest.raises(ValueError, match=r"Cannot read .*cut.parquet"):
        read([good, save(good.read_bytes()[:-20], "cut.parquet")])
    EXPECTED.cast({"price": pl.String}).write_parquet(other := tmp_path / "other.parquet")
    with pytest.raises(ValueError, match=r"numbers in .*good.parquet but text in .*other.parquet"):
        read([good, other])


def test_only_local_files_are_opened(tmp_path):
    with pytest.raises(ValueError, match="is a URL"):
        open_table(f"file://{tmp_path}/data.csv")
    with pytest.raises(ValueError, match="is a folder"):
        open_table(tmp_path)
    with pytest.raises(FileNotFoundError, match="nothing"):
        open_table(tmp_path / "nothing*.csv")


def test_a_workbook_with_notes_a_title_and_every_digit(tmp_path):
    expected = EXPECTED.with_columns(pl.col("price") / 2**20)
    with xlsxwriter.Workbook(path := tmp_path / "a.xlsx", {"default_date_format": "d/m/y"}) as book:
        book.add_worksheet().write(0, 0, "Notes")
        book.add_worksheet()
        sheet = book.add_worksheet()
        sheet.write(1, 0, "Sales")
        for index, row in enumerate([NAMES, *expected.rows()]):
            sheet.write_row(3 + index, 1, row)
        sheet.write(5, 1, "NA")
        sheet.write_column(3, 5, ["bad", 1, 2, "x", 3])
    found = read(path).cast({"day": pl.Date})
    assert_frame_equal(found, expected, rel_tol=1e-15, abs_tol=0)
    with pytest.raises(ValueError, match="row 7 holds 'x'"):
        read(path, ["bad"])


@pytest.mark.parametrize(
    "store",
    [
        lambda frame: frame,
        pl.DataFrame.lazy,
        pl.DataFrame.to_arrow,
        pl.DataFrame.to_pandas,
        lambda frame: frame.to_pandas().convert_dtypes(),
        lambda frame: frame.to_pandas().astype(object),
        lambda frame: frame.to_pandas(use_pyarrow_extension_array=True),
        lambda frame: frame.to_dict(as_series=False),
        lambda frame: {column.name: column.to_numpy() for column in frame},
        lambda frame: pd.read_csv(io.StringIO(CLEAN), keep_default_na=False, na_values=""),
    ],
)
def test_frames_of_every_kind(store):
    assert_frame_equal(read(store(EXPECTED)).cast({"day": pl.Date}), EXPECTED)


def test_declared_order_is_kept():
    frame = pd.DataFrame(
        {
            "size": pd.Categorical(["small", None, "big"], ["small", "medium", "big"]),
            "band": pd.cut([1, 5, 11], [0, 2, 10, 20]),
        }
    )
    for data in (frame, pa.Table.from_pandas(frame[["size"]])):
        size = read(data, ["size"])["size"]
        assert size.dtype == pl.Enum(["small", "medium", "big"])
        assert size.to_list() == ["small", None, "big"]
    assert read(frame, ["band"])["band"].dtype == pl.Enum(["(0, 2]", "(2, 10]", "(10, 20]"])


def test_text_in_frames():
    data = {"code": ["01", "02", "3"], "region": ["NA", "EU", "EU"], "x": [1.5, "oops", np.nan]}
    assert read(data, ["code", "region"]).rows() == [("01", "NA"), ("02", "EU"), ("3", "EU")]
    with pytest.raises(ValueError, match="position 1 holds 'oops'"):
        read({"x": [1.5, "oops", 2]}, ["x"])
    with pytest.raises(ValueError, match="'a' has 2 but 'b' has 1"):
        read({"a": [1, 2], "b": [1]}, ["a", "b"])
    with pytest.raises(TypeError, match="not ndarray"):
        open_table(np.eye(2))


def test_pandas_needs_no_pyarrow():
    program = """
import sys; sys.modules["pyarrow"] = None
import pandas as pd
from gramian.io.tables import open_table
frame = pd.DataFrame({"a": ["x", None], "b": pd.array([None, 2]), "c": pd.Categorical(["u", "v"])})
print(open_table(frame).read("abc").rows())
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout.strip() == "[('x', None, 'u'), (None, 2, 'v')]", done.stderr


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    st.lists(st.tuples(st.floats(-1e9, 1e9), st.text(',;"\n xé', max_size=5)), min_size=1),
    st.sampled_from(",;\t"),
    st.integers(8, 200),
)
def test_what_pandas_writes_is_read_back_at_any_block_size(tmp_path_factory, rows, mark, size):
    rows = [(number, f"k{text}k") for number, text in [(0.5, ""), *rows]]
    path = tmp_path_factory.getbasetemp() / "written.csv"
    pd.DataFrame(rows, columns=["a", "b"]).to_csv(path, sep=mark, index=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "BLOCK_BYTES", size)
        assert read(path, ["a", "b"]).rows() == rows
        assert pl.concat(open_table(path, ["a", "b"]).batches(["a", "b"])).rows() == rows
