import csv
import datetime
import io
import json
import re
import tempfile
import zipfile

import pytest
from python_calamine import load_workbook

from lattice import Document, LatticeError, read_corpus
from lattice.corpus.tabular.rows import Header, RowDocument
from lattice.corpus.writers import as_text, sheets
from lattice.corpus.writers.results import Result
from lattice.io.workbooks import Value

LABELS = ("LOC", "PER")
AWKWARD = [
    *("=1+1", "+8613800138000", "-好", "@兰州", "'=A1", "\t=A1", "007", "1E5", "-5", " 两头 "),
    *("第一行\r\n第二行", '"引号",', "<r>好</r>", "_x0041_", "\x01", "http://兰州", "{=A1}", "😀"),
]


def found(document):
    """A result in which each 兰州 is a place."""
    text = document.text
    starts = [i for i in range(len(text)) if text.startswith("兰州", i)]
    entities = [
        {"start": i, "end": i + 2, "label": "LOC", "text": "兰州", "score": 0.9} for i in starts
    ]
    return Result(document, entities)


def row(*cells, names=("工号", "内容"), sheet=None):
    header = Header(names, (1,), sheet)
    return found(RowDocument(cells[1], header=header, rows=[list(cells)]))


def text(format, *parts, scheme=None):
    return "".join(as_text(parts, format, LABELS, scheme))


def book(path, *parts):
    sheets.workbook(parts, LABELS, path)
    opened = load_workbook(path)
    return {name: opened.get_sheet_by_name(name).to_python() for name in opened.sheet_names}


def test_csv_keeps_the_columns_and_rows_and_adds_the_entities():
    written = text("csv", [row("007", "从兰州到兰州")], [], [row("008", "")])
    header, first, second = csv.reader(io.StringIO(written, newline=""))
    assert header == ["\ufeff工号", "内容", "entities:LOC", "entities:PER", "entities"]
    assert first[:4] == ["007", "从兰州到兰州", "兰州; 兰州", ""]
    assert [(e["start"], e["end"]) for e in json.loads(first[4])] == [(1, 3), (4, 6)]
    assert second == ["008", "", "", "", "[]"]


def test_no_csv_cell_is_a_formula():
    written = text("csv", [row(cell, cell, names=("=A1", "entities")) for cell in AWKWARD])
    header, *rows = csv.reader(io.StringIO(written[1:], newline=""))
    assert header == ["'=A1", "entities", "entities_2:LOC", "entities_2:PER", "entities_2"]
    assert [cells[1] for cells in rows] == [f"'{c}" for c in AWKWARD[:6]] + AWKWARD[6:]


def test_a_workbook_keeps_text_as_text_and_values_as_values(tmp_path):
    values = [13800138000.0, 0.5, True, datetime.date(2024, 3, 5), datetime.time(8, 30)]
    results = [row(cell, cell) for cell in AWKWARD] + [row(Value(v), "好") for v in values]
    rows = book(tmp_path / "a.xlsx", results)["Sheet1"][1:]
    assert [cells[0] for cells in rows] == AWKWARD + values
    sheet = zipfile.ZipFile(tmp_path / "a.xlsx").read("xl/worksheets/sheet1.xml")
    assert b"<f" not in sheet and b"hyperlink" not in sheet


def test_each_table_has_its_sheet_and_a_csv_holds_only_like_tables(tmp_path):
    results = [row("1", "甲", sheet="三月"), row("2", "乙", sheet="四月")]
    assert text("csv", results).count("\r\n") == 3
    results.append(row("3", "丙", names=("编号", "内容"), sheet="三月"))
    written = book(tmp_path / "a.xlsx", results)
    assert [(name, rows[1][1]) for name, rows in written.items()] == [
        ("三月", "甲"),
        ("四月", "乙"),
        ("三月_2", "丙"),
    ]
    with pytest.raises(LatticeError, match="different columns"):
        text("csv", results)


def test_other_records_become_a_table_and_nothing_gives_a_header(tmp_path):
    results = [found(Document("好")), found(Document("兰州", id=7))]
    assert [cells[:3] for cells in book(tmp_path / "a.xlsx", results)["Sheet1"]] == [
        ["id", "text", "entities:LOC"],
        ["", "好", ""],
        ["7", "兰州", "兰州"],
    ]
    assert text("tsv") == "\ufefftext\tentities:LOC\tentities:PER\tentities\r\n"
    assert len(book(tmp_path / "a.xlsx")["Sheet1"]) == 1


def test_excels_limits_are_named_and_nothing_is_cut(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    [_, cells] = book(tmp_path / "a.xlsx", [row("1", "去兰州" * 1000)])["Sheet1"]
    assert json.loads(cells[-1])[-1] == [2998, 3000, "LOC"]
    with pytest.raises(LatticeError, match="row 2 has a cell of 32,768 characters"):
        book(tmp_path / "a.xlsx", [row("1", "😀" * 16384)])
    monkeypatch.setattr(sheets, "MAX_ROWS", 3)
    book(tmp_path / "a.xlsx", [row("1", "好")] * 2)
    with pytest.raises(LatticeError, match="holds 3 rows"):
        book(tmp_path / "a.xlsx", [row("1", "好")] * 3)
    assert [path.name for path in tmp_path.iterdir()] == ["a.xlsx"]


def test_csv_is_written_as_the_results_come():
    def results():
        yield [row("1", "甲")]
        pytest.fail("read ahead")

    assert "甲" in next(as_text(results(), "csv", LABELS))


def test_json_passes_the_other_columns_on_and_a_scheme_adds_tags():
    result = row("007", "兰州", "原有", "", names=("工号", "内容", "entities", ""))
    assert json.loads(text("json", [result], scheme="BMES")) == {
        "工号": "007",
        "entities_2": "原有",
        "text": "兰州",
        "entities": result.entities,
        "tags": ["B-LOC", "E-LOC"],
    }


def test_doccano_counts_as_its_editor_does():
    written = text("doccano", [row("好", "😀去兰州", names=("label", "内容")), row("2", " ")])
    assert json.loads(written) == {
        "label_2": "好",
        "text": "😀去兰州",
        "label": [[3, 5, "LOC"]],
        "offsets": "utf-16",
    }


def test_label_studio_takes_one_array_of_tasks_in_code_points():
    parts = [row("1", "")], [row("2", "😀去兰州")], [row("3", "好")]
    first, second = json.loads(text("label-studio", *parts))
    assert first["data"] == {"工号": "2", "text": "😀去兰州"}
    [region] = first["predictions"][0]["result"]
    assert (region["from_name"], region["to_name"], region["type"]) == ("label", "text", "labels")
    assert region["value"] == {"start": 2, "end": 4, "text": "兰州", "labels": ["LOC"]}
    assert second["predictions"][0]["result"] == json.loads(text("label-studio")) == []


def nested():
    text = "😀兰州大学在兰州"
    spans = [(1, 5, "LOC", 0.6), (1, 5, "PER", 0.8), (1, 3, "LOC", 0.9), (6, 8, "LOC", 0.9)]
    keys = "start", "end", "label", "score"
    entities = [dict(zip(keys, span, strict=True), text=text[span[0] : span[1]]) for span in spans]
    return Result(Document(text), entities)


@pytest.mark.parametrize("format", ["json", "csv", "tsv", "xlsx", "doccano", "label-studio"])
def test_nested_entities_read_back_the_same(format, tmp_path, caplog):
    path = tmp_path / f"out.{format}"
    if format == "xlsx":
        book(path, [nested()])
    else:  # Label Studio's annotator accepts the predictions
        written = text(format, [nested()]).replace('"predictions"', '"annotations"')
        path.write_text(written, "utf-8", newline="")
    assert [document.entities for document in read_corpus(path)] == [nested().spans]
    assert [record for record in caplog.records if record.levelname == "WARNING"] == []


@pytest.mark.parametrize("format", ["columns", "uer", "json"])
def test_tags_keep_the_outermost_and_count_the_rest(format, caplog):
    text(format, [found(Document("兰州兰州"))], scheme="BIO")
    assert not caplog.text
    written = text(format, [nested()], [nested()], scheme="BIO")
    assert re.findall("B-(...)", written) == ["PER", "LOC"] * 2
    assert "leave out entities inside another: 4." in caplog.text
