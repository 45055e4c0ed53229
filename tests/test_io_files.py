import csv
import gzip
import io
import json
import re
import subprocess
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bayesshift.errors import InputError
from bayesshift.io import delimited, files
from bayesshift.io.names import find_columns, read_labels
from bayesshift.io.tables import numbers, open_table

HEADER = "id,town,score,calls,label\n"
ROWS = "007,Köln,0.125,1200,Yes\n008,Nîmes,0.5,3,No\n009,NA,0.75,-4,Yes\n"
CLEAN = HEADER + ROWS
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def write(tmp_path):
    def write(content, name="t.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(files, "CHUNK_CELLS", 4_000)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 1 << 14)


def assert_clean(path):
    table = open_table(path, text=["LABEL"])
    assert len(table.columns) == 5
    names = find_columns(table, ["id", "town", "score", "calls", "label"])
    for frame in (pd.concat(table.chunks(names)), table.frame(names)):
        assert frame[names[0]].tolist() == ["007", "008", "009"]
        assert frame[names[1]].tolist() == ["Köln", "Nîmes", "NA"]
        assert frame[names[2]].tolist() == [0.125, 0.5, 0.75]
        assert frame[names[3]].tolist() == [1200, 3, -4]
        assert read_labels(frame[names[4]])[1].tolist() == [1, 0, 1]


SAME = {
    "clean": CLEAN,
    "semicolons and decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1200", "1.200"),
    "thousands spaces": EUROPEAN.replace("1200", "1\u202f200"),
    "thousands commas": CLEAN.replace("1200", '"1,200"'),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "bom": CLEAN.encode("utf-8-sig"),
    "windows": EUROPEAN.replace("\n", "\r\n").encode("cp1252"),
    "utf-16": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "old mac": CLEAN.replace("\n", "\r"),
    "title": "Churn, March\n\n" + CLEAN,
    "padded title": "Churn;;;;\r\n;;;;\r\n" + EUROPEAN,
    "title on two lines": '"Churn\nMarch"\n' + CLEAN,
    "export details": "Exported:,2024-03-01\nRows:,3\n" + CLEAN,
    "sep line": "sep=;\n" + EUROPEAN,
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n  \n,,,,\n") + ",,\n",
    "header spaces and case": " ID ,Town,SCORE , calls,Label\n" + ROWS,
    "label spaces and case": CLEAN.replace("-4,Yes", "-4,yes "),
    "space after separators": CLEAN.replace(",", ", ").replace("Köln", '"Köln"'),
    "column order": "\n".join(",".join(line.split(",")[::-1]) for line in CLEAN.splitlines()),
    "percent": CLEAN.replace("0.125", "12.5%").replace("0.5", "50 %").replace("0.75", "75%"),
    "currency": CLEAN.replace("1200", '"$1,200.00"').replace(",3,", ",$3,").replace("-4", "-$4"),
    "typographic minus": CLEAN.replace("-4", "−4"),
    "trailing empty columns": CLEAN.replace("\n", ",,\n"),
    "trailing separator on rows": HEADER + ROWS.replace("\n", ",\n"),
    "trailing separator on header": HEADER.replace("\n", ",\n") + ROWS,
    "pandas index": "".join(f"{i - 1 if i else ''},{line}\n" for i, line in enumerate(CLEAN.splitlines())),
}


@pytest.mark.parametrize("variant", SAME)
def test_variant_gives_the_clean_result(write, variant):
    assert_clean(write(SAME[variant]))


def test_other_formats_give_the_clean_result(write, tmp_path):
    frame = pd.read_csv(io.StringIO(CLEAN), dtype={"id": str}, keep_default_na=False)
    frame.set_axis([5, 3, 9]).to_parquet(tmp_path / "t.parquet")
    frame.to_json(tmp_path / "t.jsonl", orient="records", lines=True)
    frame.to_excel(tmp_path / "t.XLSX", index=False, startrow=2, startcol=1, engine="openpyxl")
    write(gzip.compress(CLEAN.encode()), "t.csv.gz")
    for name in ("t.parquet", "t.jsonl", "t.XLSX", "t.csv.gz"):
        assert_clean(tmp_path / name)


NUMBERED = "x,y\n" + "".join(f"{i},{i % 4}\n" for i in range(12))
REFUSED = [
    (CLEAN + "Total,,1.375,1199,\n", "row 5, column 'id': 'Total'"),
    (NUMBERED + "66,18\n", "row 14, column 'x': '66' is the sum"),
    (CLEAN.replace("calls", "score "), "row 1: columns 3 and 4 are both named 'score'"),
    (CLEAN + CLEAN, "row 5, column 'id': the header is repeated"),
    (CLEAN + "010,Ulm,0.5\n", "row 5, column 4: the table has 5 columns and this row has 3"),
    (CLEAN + "010,Ulm,0,5,3,No\n", "row 5, column 6"),
    (CLEAN.replace("1200,Yes", '1200,"Yes'), "row 2: a quotation mark"),
    (CLEAN.replace("score", ""), "row 2, column 3: '0.125' has no column name"),
    ("Title\n\n" + CLEAN.replace("\n008", "\n\n008").replace("0.5", "high"), "row 6, column 'score': 'high'"),
    ('note,x\n"two\nlines",1\nb,2\nc,oops\n', "row 5, column 'x': 'oops'"),
    ("a;x\nu;1.234\nv;12\n", "row 2, column 'x': '1.234' could be"),
    ('a,x\nu,12\nv,"1,234"\n', "row 3, column 'x': '1,234' could be"),
    ("a;x\nu;1.5\nv;2,5\n", "row 3, column 'x': '2,5' is written unlike '1.5'"),
    ("a,x\nu,15%\nv,20\n", "row 3, column 'x': '20' is written unlike '15%'"),
    ("a,x\nu,0.5\nv,007\n", "row 3, column 'x': '007' looks like an ID"),
    ("a,,c\nx,y,z\nu,v,w\n", "row 2, column 2: 'y' has no column name"),
    (CLEAN.encode("utf-16-le"), "Save it as UTF-8"),
    ("0.25,Yes\n0.5,No\n", "row 1: '0.25' looks like data"),
    ("1\n0\n1\n", "row 1: '1' looks like data"),
    (HEADER, "no rows"),
    (HEADER.strip(), "no rows"),
    ("", "is empty"),
    ("\n \n", "is empty"),
]


@pytest.mark.parametrize(("content", "message"), REFUSED)
def test_what_is_ambiguous_is_refused_with_its_place(write, content, message):
    with pytest.raises(InputError, match=f"^t.csv.*{re.escape(message)}"):
        open_table(write(content)).frame()


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("score\n0,5\n0,25\n", {"score": [0.5, 0.25]}),
        ("Scores, March\n\nscore\n0.5\n0.25\n", {"score": [0.5, 0.25]}),
        (",score\n0,0.5\n1,0.25\n", {"score": [0.5, 0.25]}),
        (",score\na,0.5\nb,0.25\n", {"index": ["a", "b"], "score": [0.5, 0.25]}),
        ("0,1\n0.5,0.5\n0,1\n", {"0": [0.5, 0], "1": [0.5, 1]}),
        ("x\n1.234\n2.500\n", {"x": [1.234, 2.5]}),
        ("x\n12345678901234567891\n2\n", {"x": ["12345678901234567891", "2"]}),
        ("x,y\na,b\n\nc,d\ne,1\n", {"x": ["a", "c", "e"], "y": ["b", "d", "1"]}),
        ("x\nNA\nNA\n", {"x": ["NA", "NA"]}),
        ("x\nTRUE\nfalse\n", {"x": [True, False]}),
        ("x\n0\n1\n3+\n2\n3+\n", {"x": ["0", "1", "3+", "2", "3+"]}),
        ("x,y\ntotal,1\npartial,2\ntotal,3\n", {"x": ["total", "partial", "total"], "y": [1, 2, 3]}),
        ("x,y\na;b,1\nc;d,2\n", {"x": ["a;b", "c;d"], "y": [1, 2]}),
    ],
)
def test_small_tables(write, content, expected):
    assert open_table(write(content)).frame().to_dict("list") == expected


def test_missing_numbers_and_a_mostly_blank_label(write):
    path = write("x,label\n1,\nNA,\n,None\nNaN,\n" + "2,\n" * 500 + "3,NA\n")
    table = open_table(path, text=["label"])
    frame = table.frame()
    assert np.isnan(numbers(table, frame, ["x"], allow_missing=True)).sum() == 3
    classes, codes = read_labels(frame["label"])
    assert classes.tolist() == ["NA", "None"]
    assert (codes == -1).sum() == 503
    with pytest.raises(InputError, match=r"t\.csv, row 3, column 'x': the number is missing"):
        numbers(table, frame, ["x"])


def test_a_late_value_sets_the_type_of_every_chunk(write, small_chunks):
    table = open_table(write("x,id\n" + "1,10\n" * 30_000 + "0.7,007\n"))
    chunks = list(table.chunks())
    assert len(chunks) > 10
    assert {(chunk["x"].dtype.kind, type(chunk["id"].iloc[0])) for chunk in chunks} == {("f", str)}
    whole = pd.concat(chunks)
    assert whole.iloc[-1].tolist() == [0.7, "007"]
    pd.testing.assert_frame_equal(whole, table.frame())


def test_late_text_is_refused_before_any_chunk_unless_it_is_not_asked_for(write, small_chunks):
    path = write("x,y\n" + "1,2\n" * 30_000 + "oops,3\n")
    with pytest.raises(InputError, match="row 30002, column 'x': 'oops'"):
        next(open_table(path).chunks())
    assert sum(open_table(path).map(lambda chunk: chunk["y"].sum(), ["y"], progress="Adding")) == 60_003
    assert open_table(path, text=["x"]).frame()["x"].iloc[-1] == "oops"


def test_parquet_streams_and_keeps_its_types(tmp_path, small_chunks):
    big = 2**60 + 1
    ids = pd.array([big, None] * 5_000, "Int64")
    pd.DataFrame({"x": np.arange(10_000.0), "zip": "10115", "id": ids}).to_parquet(tmp_path / "t.parquet")
    table = open_table(tmp_path / "t.parquet", text=["id"])
    whole = pd.concat(table.chunks(["id", "zip", "x"]))
    assert whole.columns.tolist() == ["id", "zip", "x"]
    assert (whole.index == whole["x"]).all()
    assert (whole["id"].iloc[0], whole["zip"].iloc[0]) == (big, "10115")
    assert table.place(0) == "t.parquet, row 1"


def test_a_json_key_may_first_appear_late(write):
    table = open_table(write('{"x": 1}\n\n' * 300 + '{"x": 0.5, "label": true}\n', "t.jsonl"))
    assert table.frame().iloc[-1].tolist() == [0.5, True]
    assert table.place(300) == "t.jsonl, row 601"
    with pytest.raises(InputError, match="row 2"):
        open_table(write('{"x": 1}\n{"x": \n', "t.jsonl"))


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_workbook_sheets_and_rows(tmp_path):
    rows = [["Title"], [], ["x", "y"], *[[i / 8, i] for i in range(20)], ["?", 1]]
    table = open_table(workbook(tmp_path / "t.xlsx", notes=[["About this file"]], data=rows))
    assert table.frame(["y"])["y"].tolist() == [*range(20), 1]
    with pytest.raises(InputError, match="row 24, column 'x'"):
        table.frame()
    with pytest.raises(InputError, match="sheets 'march', 'april'"):
        open_table(workbook(tmp_path / "t.xlsx", march=rows, april=rows))
    european = workbook(tmp_path / "t.xlsx", data=[["x", "y"], ["0,5", "1.234"], ["1,5", 12]])
    with pytest.raises(InputError, match="could be a decimal or thousands"):
        open_table(european).frame()


@pytest.mark.parametrize("name", ["t.parquet", "t.xlsx", "t.jsonl", "t.csv.gz", "t.docx"])
def test_a_file_of_another_format_is_refused(write, name):
    with pytest.raises(InputError, match=re.escape(name)):
        open_table(write(CLEAN, name)).frame()


def test_only_local_files_are_opened(tmp_path):
    for path, message in [(tmp_path / "no.csv", "no file"), (tmp_path, "folder"), ("file:///t.csv", "local")]:
        with pytest.raises(InputError, match=message):
            open_table(path)


def test_accents_after_the_first_megabyte_are_not_garbled(write):
    content = "town,x\n" + "Ulm,1\n" * 200_000 + "Köln,2\n"
    assert open_table(write(content)).frame()["town"].iloc[-1] == "Köln"
    with pytest.raises(InputError, match="Save it as UTF-8"):
        open_table(write(content.encode("cp1252"))).frame()


CELLS = {
    "count": st.integers(-(10**7), 10**7),
    "amount": st.integers(-(10**7), 10**7).map(lambda n: n / 1000) | st.floats(-1e9, 1e9) | st.none(),
    "word": st.sampled_from(["a", "Zoë", "x, y", "p;q", 'say "hi"', "two\nlines", "€ö", "tab\there", None]),
    "code": st.integers(0, 999).map("{:04}".format),
}


@st.composite
def generated(draw):
    """A table, and a file that some program could have written for it."""
    n = draw(st.integers(1, 8))
    kinds = draw(st.lists(st.sampled_from(list(CELLS)), min_size=1, max_size=4))
    columns = {
        f"{kind} {j}": draw(st.lists(CELLS[kind], min_size=n, max_size=n)) for j, kind in enumerate(kinds)
    }
    rows = [row for row in zip(*columns.values(), strict=True) if any(cell is not None for cell in row)]
    if draw(st.integers(0, 5)) == 0:
        lines = [json.dumps(dict(zip(columns, row, strict=True))) for row in rows]
        return list(columns), rows, "t.jsonl", "\n".join(lines).encode(), True
    delimiter, grouped = draw(st.sampled_from(",;\t")), draw(st.booleans())
    european = delimiter == ";" and len(kinds) > 1

    def spell(cell):
        if not isinstance(cell, int | float):
            return cell
        text = f"{cell:,}" if grouped else str(cell)
        return text.translate(str.maketrans(",.", ".,")) if european else text

    file = io.StringIO()
    quoting = draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
    if kinds == ["word"]:  # else a name above p;q is also a title above the columns p and q
        quoting = csv.QUOTE_ALL
    ending = draw(st.sampled_from(["\n", "\r\n"]))
    writer = csv.writer(
        file, delimiter=delimiter if len(kinds) > 1 else ",", quoting=quoting, lineterminator=ending
    )
    if len(kinds) > 2:
        writer.writerows(draw(st.sampled_from([[], [["Report"]], [["Report", "", ""], []]])))
    writer.writerow(columns)
    for row in rows:
        writer.writerows([[]] * draw(st.integers(0, 1)) + [map(spell, row)])
    encoding = draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    return list(columns), rows, "t.csv", file.getvalue().encode(encoding), not (grouped or european)


@settings(derandomize=True, max_examples=400, deadline=None, database=None)
@given(generated())
def test_generated_tables_are_read_right_or_refused_clearly(tmp_path_factory, case):
    columns, rows, name, content, plain = case
    path = tmp_path_factory.getbasetemp() / name
    path.write_bytes(content)
    try:
        frame = open_table(path).frame()
    except InputError as error:
        footnote = "stands alone" in str(error) and any(sum(c is not None for c in row) == 1 for row in rows)
        assert (
            not rows
            or footnote
            or (not plain and re.fullmatch(r"t\.csv, row \d+, column .* could be .*", str(error)))
        )
    else:
        assert frame.columns.tolist() == columns
        assert [
            tuple(None if pd.isna(c) else c for c in row) for row in frame.itertuples(index=False)
        ] == rows


def test_python_exits_cleanly_after_a_refusal_early_in_a_long_file(write):
    path = write(("town,x\nKöln,1\nUlm\n" + "Ulm,1\n" * 3_000_000).encode("cp1252"))
    code = "import sys; from bayesshift.io.tables import open_table; open_table(sys.argv[1]).frame()"
    run = subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True, check=False)
    assert run.returncode == 1
    assert "row 3" in run.stderr.splitlines()[-1]
