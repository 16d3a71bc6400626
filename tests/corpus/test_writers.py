"""Results in each format, and what other tools and our own readers make of them."""

import csv
import datetime
import decimal
import io
import json
import re
import tempfile
import uuid
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from python_calamine import load_workbook

from lattice import Document, Entity, LatticeError, read_corpus
from lattice.corpus.writers import FORMATS, Output, Result, parquet, sheets, write_results
from lattice.io import workbooks
from lattice.tagging.predictions import PredictedEntity
from tests.corpus.sheets import (
    AWKWARD,
    LABELS,
    found,
    result,
    rows_of,
    save_table,
    spans_of,
    tagged,
    written,
)

SPAN_FORMATS = ["json", "csv", "tsv", "xlsx", "parquet", "doccano", "label-studio"]
SHEETS = ["out.csv", "out.tsv", "out.xlsx"]
NESTED = "😀兰州大学在兰州", [(1, 5, "LOC"), (1, 5, "PER"), (1, 3, "LOC"), (6, 8, "LOC")]


def text(format, *parts, **options):
    write_results(parts, stream := io.BytesIO(), Output(format, **options), LABELS)
    return stream.getvalue().decode()


def lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def jsonl(path, *records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


@pytest.fixture
def rows(tmp_path):
    """The results for a table with these rows."""
    return lambda *rows: [*map(found, read_corpus(save_table(tmp_path / "in.csv", rows)))]


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("a.txt", {}, Output("json")),
        ("a.PARQUET", {}, Output("parquet")),
        ("a.bmes", {}, Output("columns", "BMES")),
        ("a.bmes", {"scheme": "bio"}, Output("columns", "BIO")),
        ("a.tsv", {"format": "csv"}, Output("tsv")),
        ("a.xls", {"format": "uer"}, Output("uer")),
    ],
)
def test_the_name_chooses_the_format(tmp_path, name, options, expected):
    assert Output.choose(tmp_path / name, **options) == expected


def test_what_cannot_be_written_is_refused(tmp_path):
    for arguments, cause in [
        ([tmp_path / "a.jsonl.gz"], ".gz files are not written"),
        ([None, "parquet"], "needs a file"),
        ([None, "xml"], "unknown format"),
        ([tmp_path / "a.csv", None, "BIO"], "holds spans, not tags"),
    ]:
        with pytest.raises(LatticeError, match=cause):
            Output.choose(*arguments)


@pytest.mark.parametrize("format", ["json", "csv", "columns", "doccano", "label-studio"])
def test_each_part_is_written_before_the_next_is_asked_for(format):
    def results():
        yield [found(Document("甲"))]
        assert "甲" in stream.getvalue().decode()
        yield [found(Document("乙"))]

    write_results(results(), stream := io.BytesIO(), Output(format), LABELS)
    assert "乙" in stream.getvalue().decode()


def test_no_control_character_reaches_a_terminal_or_breaks_a_json_line():
    class Terminal(io.BytesIO):
        def isatty(self):
            return True

    document = Document("\x1b[2J\x9b\u2028\u202e")
    assert json.loads(line := text("json", [found(document)]))["text"] == document.text
    write_results([[found(document)]], terminal := Terminal(), Output("csv"), LABELS)
    assert (line + terminal.getvalue().decode()).replace("\n", "").isprintable()


# Sheets


def test_csv_keeps_the_columns_and_rows_and_adds_the_entities(rows):
    first, second = rows(["工号", "内容"], ["007", "从兰州到兰州"], ["008", ""])
    header, first, second = csv.reader(io.StringIO(text("csv", [first], [], [second]), newline=""))
    assert header == ["\ufeff工号", "内容", "entities:LOC", "entities:PER", "entities"]
    assert first[:4] == ["007", "从兰州到兰州", "兰州; 兰州", ""]
    assert [(e["start"], e["end"]) for e in json.loads(first[4])] == [(1, 3), (4, 6)]
    assert second == ["008", "", "", "", "[]"]


def test_no_csv_cell_is_a_formula_and_a_signed_number_is_unchanged(tmp_path):
    source = save_table(tmp_path / "in.csv", [["=A1", "内容"], *([c, "好"] for c in AWKWARD)])
    once = tagged(source, tmp_path / "once.csv")
    for path in (once, tagged(once, tmp_path / "twice.csv")):
        cells = [row[0] for row in rows_of(path)]
        assert cells == ["'=A1", *(f"'{cell}" for cell in AWKWARD[:7]), *AWKWARD[7:]]


def test_a_workbook_keeps_text_as_text_and_values_as_values(tmp_path):
    values = [13800138000.0, 0.5, True, datetime.date(2024, 3, 5)]
    source = save_table(tmp_path / "in.xlsx", [["值", "内容"], *([v, "好"] for v in values)])
    assert [row[0] for row in rows_of(tagged(source, tmp_path / "a.xlsx"))[1:]] == values
    assert [r["值"] for r in lines(tagged(source, tmp_path / "a"))] == [*values[:3], "2024-03-05"]
    path = written(tmp_path / "a.xlsx", [found(Document(cell)) for cell in AWKWARD])
    assert [row[0] for row in rows_of(path)[1:]] == AWKWARD
    sheet = zipfile.ZipFile(path).read("xl/worksheets/sheet1.xml")
    assert b"<f" not in sheet and b"hyperlink" not in sheet


def test_each_table_has_its_sheet_and_a_csv_holds_only_like_tables(tmp_path):
    tables = [["工号", "内容"], ["1", "甲"]], [["内容"], ["丙"]]
    results = [*map(found, read_corpus(save_table(tmp_path / "a.xlsx", tables[0], tables[0])))]
    assert text("csv", results).count("\r\n") == 3
    results += map(found, read_corpus(save_table(tmp_path / "b.xlsx", tables[1])))
    book = load_workbook(written(tmp_path / "out.xlsx", results))
    assert book.sheet_names == ["Sheet1", "Sheet2", "sheet1_2"]
    assert book.get_sheet_by_index(2).to_python()[1][0] == "丙"
    with pytest.raises(LatticeError, match="different columns"):
        text("csv", results)


def test_other_records_become_a_table_and_nothing_gives_a_header(tmp_path):
    records = [{"body": "好"}, {"id": 7, "body": "兰州", "to": ["甲"], "big": 10**17}]
    path = tagged(jsonl(tmp_path / "in.jsonl", *records), tmp_path / "a.xlsx", "body")
    assert [cells[:5] for cells in rows_of(path)] == [
        ["id", "to", "big", "text", "entities:LOC"],
        ["", "", "", "好", ""],
        [7, '["甲"]', str(10**17), "兰州", "兰州"],
    ]
    assert text("tsv") == "\ufefftext\tentities:LOC\tentities:PER\tentities\r\n"
    assert len(rows_of(written(tmp_path / "a.xlsx"))) == 1


def test_limits_are_named_and_nothing_is_cut(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    path, short = tmp_path / "a.xlsx", [found(Document("好"))]
    [(_, entities)] = spans_of(written(path, [found(Document("去兰州" * 1000))]))
    assert entities == [(i, i + 2, "LOC") for i in range(1, 3000, 3)]
    with pytest.raises(LatticeError, match="row 2 has a cell of 32,768 characters"):
        written(path, [found(Document("😀" * 16384))])
    monkeypatch.setattr(sheets, "MAX_ROWS", 3)
    written(path, short * 2)
    with pytest.raises(LatticeError, match="holds 3 rows"):
        written(path, short * 3)
    monkeypatch.setattr(workbooks, "MAX_CELLS", 10)  # it could not be read back
    with pytest.raises(LatticeError, match="limit of 10 cells"):
        written(path, short * 2)
    assert [each.name for each in tmp_path.iterdir()] == ["a.xlsx"]


@pytest.mark.parametrize("name", SHEETS)
def test_a_sheet_reads_back_exactly(tmp_path, name):
    results = [found(Document(f"{cell}兰州")) for cell in reversed(AWKWARD)]
    results += [found(Document(cell), cell[:2]) for cell in AWKWARD]
    expected = [(d.text, [(e.start, e.end, e.label) for e in each]) for d, each, _ in results]
    assert spans_of(written(tmp_path / name, results)) == expected


@st.composite
def labelled_texts(draw):
    content = draw(st.text("兰州6#1;； ,'\"=\t\r\n、a", min_size=1, max_size=12))
    edges = st.integers(0, len(content))
    spans = draw(st.sets(st.tuples(edges, edges, st.sampled_from(LABELS)), max_size=4))
    return content, sorted((s for s in spans if s[0] < s[1]), key=lambda s: (s[0], -s[1], s[2]))


@pytest.mark.parametrize("name", SHEETS)
@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(labelled_texts(), min_size=1, max_size=8))
def test_any_texts_and_entities_read_back_from_a_sheet(tmp_path_factory, name, texts):
    results = [result(Document(content), *spans) for content, spans in texts]
    assert spans_of(written(tmp_path_factory.getbasetemp() / name, results)) == texts


def test_a_very_long_text_reads_back_from_csv(tmp_path):
    long, limit = '从兰州来，"好"。\n' * 15_000, csv.field_size_limit()
    [(content, spans)] = spans_of(written(tmp_path / "a.csv", [found(Document(long))]))
    assert (content, len(spans), csv.field_size_limit()) == (long, 15_000, limit)


@pytest.mark.parametrize(
    "table",
    [
        [["text", "tags"], ["王安去兰州", "B-PER I-PER O O O"]],
        [["tokens", "tags"], ["['王安', '去', '兰州']", "['B-PER', 'O', 'O']"]],
        [["text", "PER"], ["王安去兰州", "王安"]],
        [["text", "entities:PER", "entities"], ["王安去兰州", "王安", '[[0, 2, "PER"]]']],
        [["text", "entity", "type"], ["王安去兰州", "王安", "PER"], ["", "兰州", "ORG"]],
    ],
)
def test_a_labelled_table_keeps_its_labels_and_reads_back_as_the_predictions(tmp_path, table):
    path = tagged(save_table(tmp_path / "in.csv", table), tmp_path / "out.xlsx")
    assert [row[1 : len(table[0])] for row in rows_of(path)[1:]] == [row[1:] for row in table[1:]]
    assert spans_of(path) == [("王安去兰州", [(3, 5, "LOC")])]


def test_the_spans_show_which_column_was_tagged(tmp_path):
    source = save_table(tmp_path / "in.csv", [["句子", "答案"], ["他要去哪里", "去兰州"]])
    assert spans_of(tagged(source, tmp_path / "a.csv", "答案")) == [("去兰州", [(1, 3, "LOC")])]


# JSON


def test_json_passes_the_other_columns_on_and_a_scheme_adds_tags(rows):
    results = rows(["工号", "内容", "entities", ""], ["007", "兰州", "原有", ""])
    assert json.loads(text("json", results, scheme="BMES")) == {
        "工号": "007",
        "entities_2": "原有",
        "text": "兰州",
        "entities": [{"start": 0, "end": 2, "label": "LOC", "text": "兰州", "score": 0.9}],
        "tags": ["B-LOC", "E-LOC"],
    }


def test_json_lines_keep_the_other_fields_with_their_types(tmp_path):
    others = {
        "id": 1,
        "title": "甲",
        "n": 10**30,
        "x": 0.1,
        "no": None,
        "m": {"a": [True, "\ud800"]},
    }
    source = jsonl(tmp_path / "in.jsonl", others | {"body": "好"})
    assert lines(tagged(source, tmp_path / "a", "body")) == [
        others | {"text": "好", "entities": []}
    ]


def test_doccano_counts_as_its_editor_does(rows):
    assert json.loads(text("doccano", rows(["label", "内容"], ["好", "😀去兰州"], ["2", " "]))) == {
        "label_2": "好",
        "text": "😀去兰州",
        "label": [[3, 5, "LOC"]],
        "offsets": "utf-16",
        "prelabels": [[3, 5, "LOC"]],
    }


def test_label_studio_takes_one_array_of_tasks_in_code_points(rows):
    results = rows(["工号", "内容"], ["1", ""], ["2", "😀去兰州"], ["3", "好"])
    first, second = json.loads(text("label-studio", *([each] for each in results)))
    assert first["data"] == {"工号": "2", "text": "😀去兰州"} and "annotations" not in first
    [region] = first["predictions"][0]["result"]
    assert (region["from_name"], region["to_name"], region["type"]) == ("label", "text", "labels")
    assert region["value"] == {"start": 2, "end": 4, "text": "兰州", "labels": ["LOC"]}
    assert second["predictions"][0]["result"] == json.loads(text("label-studio")) == []


EMOJI = "😀从兰州到𠮷林，再去😀西宁"
BOTH = [(EMOJI, [(2, 4, "LOC"), (11, 13, "LOC")])]


def test_doccanos_corrected_export_has_the_same_offsets(rows, tmp_path, caplog):
    """doccano exports a record's other keys as they came. Its editor counts as JavaScript does."""
    record = json.loads(text("doccano", rows(["label", "内容"], ["物流", EMOJI])))
    record |= {"id": 1, "label": [*record["label"], [14, 16, "LOC"]], "Comments": []}
    assert spans_of(jsonl(tmp_path / "admin.jsonl", record)) == BOTH
    assert not [r for r in caplog.records if r.levelname == "WARNING"]


def test_our_untouched_pre_labels_do_not_outvote_a_correction(tmp_path):
    record = json.loads(text("doccano", [found(Document("张三丰来了"), "张三", "PER")])) | {"id": 1}
    with zipfile.ZipFile(path := tmp_path / "export.zip", "w") as export:
        export.writestr("admin.jsonl", json.dumps(record))
        export.writestr("lisi.jsonl", json.dumps(record | {"label": [[0, 3, "PER"]]}))
    assert spans_of(path) == [("张三丰来了", [(0, 3, "PER")])]


def test_label_studios_corrected_exports_have_the_same_offsets(rows, tmp_path):
    [task] = json.loads(text("label-studio", rows(["label", "内容"], ["物流", EMOJI])))
    added = {"start": 11, "end": 13, "text": "西宁", "labels": ["LOC"]}
    regions = [*task["predictions"][0]["result"], {"type": "labels", "value": added}]
    full = task | {"id": 1, "annotations": [{"result": regions}]}
    short = task["data"] | {"id": 1, "annotator": 1, "annotation_id": 1}
    short["label"] = [region["value"] for region in regions]
    for record in (full, short):
        assert spans_of(jsonl(tmp_path / "a.json", record)) == BOTH


# Every format


@pytest.mark.parametrize("format", SPAN_FORMATS)
def test_nested_and_linked_entities_read_back_the_same(format, tmp_path, caplog):
    link = {"id": "007", "name": "金城", "link_score": 0.75}
    path = written(
        tmp_path / "out", [result(Document(NESTED[0]), *NESTED[1], **link)], format=format
    )
    content = path.read_bytes()
    if format == "parquet":
        content = str(pq.read_table(path).to_pylist()).encode()
    elif format == "xlsx":
        content = str(rows_of(path.rename(tmp_path / "out.xlsx"))).encode()
        path = tmp_path / "out.xlsx"
    elif format == "label-studio":  # its annotator accepts the predictions
        path.write_bytes(content.replace(b'"predictions"', b'"annotations"'))
    assert all(re.search(f"{key}\\W+{value}", content.decode()) for key, value in link.items())
    assert spans_of(path) == [NESTED]
    assert [record for record in caplog.records if record.levelname == "WARNING"] == []


@pytest.mark.parametrize("format", ["columns", "uer", "json"])
def test_tags_keep_the_outermost_and_count_the_rest(format, caplog):
    text(format, [found(Document("兰州兰州"))], scheme="BIO")
    assert not caplog.text
    content, spans = NESTED
    scored = zip(spans, [0.6, 0.8, 0.9, 0.9], strict=True)
    nested = Result(Document(content), [PredictedEntity(*s, "", score) for s, score in scored])
    assert (
        re.findall("B-(...)", text(format, [nested], [nested], scheme="BIO")) == ["PER", "LOC"] * 2
    )
    assert "leave out entities inside another: 4." in caplog.text


@pytest.mark.parametrize("format", FORMATS)
def test_a_file_to_correct_shows_the_model_and_reads_back_as_the_gold(format, tmp_path):
    gold = [("😀王安 去兰州大学", [(1, 3, "PER"), (5, 9, "ORG")]), ("兰州拉面", [])]
    documents = [Document(content, tuple(Entity(*s) for s in spans)) for content, spans in gold]
    results = [found(document)._replace(score=0.125) for document in documents]
    path = written(tmp_path / f"a.{format}", results, format=format, to_correct=True)
    assert spans_of(path) == gold
    if format in ("csv", "tsv", "xlsx"):
        header, first, _ = rows_of(path)
        assert header[1:6] == [*(f"entities:{x}" for x in (*LABELS, "ORG")), "predicted", "score"]
        assert [*first[1:5], float(first[5])] == ["", "王安", "兰州大学", "LOC: 兰州", 0.125]
    elif format in ("json", "parquet", "doccano"):
        first = (pq.read_table(path).to_pylist() if format == "parquet" else lines(path))[0]
        assert ([e["text"] for e in first["predicted"]], first["score"]) == (["兰州"], 0.125)
    else:
        assert re.search(r"(?s)LOC: 兰州.*0\.125", path.read_text("utf-8"))


def test_tags_never_replace_nested_gold_with_less():
    document = Document(NESTED[0], tuple(Entity(*span) for span in NESTED[1]))
    with pytest.raises(LatticeError, match="cannot hold the nested gold"):
        text("columns", [found(document)], to_correct=True)


def test_a_tables_old_labels_do_not_rival_the_gold_to_correct(tmp_path, caplog):
    source = save_table(tmp_path / "in.csv", [["id", "text", "tags"], [7, "王安", "B-PER I-PER"]])
    path = tagged(source, tmp_path / "a.csv", to_correct=True)
    assert rows_of(path)[0][:3] == ["id", "text", "entities:LOC"]
    assert spans_of(path) == [("王安", [(0, 2, "PER")])] and not caplog.text


# Parquet

TYPED = {
    "n": pa.array([1, None, 3], pa.int16()),
    "body": pa.array(["去兰州", None, ""], pa.large_string()),
    "at": pa.array([1, 2, None], pa.timestamp("ns", "Asia/Shanghai")),
    "price": pa.array([decimal.Decimal("1.10"), None, None], pa.decimal128(9, 2)),
    "kind": pa.array(["甲", "乙", "甲"]).dictionary_encode(),
    "raw": pa.array([b"\xff", b"", None]),
    "vector": pa.array([[0.5], [], None], pa.list_(pa.float32())),
    "about": pa.array([[("k", 1)], [], None], pa.map_(pa.string(), pa.int8())),
    "nothing": pa.nulls(3, pa.date32()),
}


@pytest.fixture
def warehouse(tmp_path):
    pq.write_table(pa.table(TYPED), tmp_path / "in.parquet", row_group_size=2)
    return tmp_path / "in.parquet"


def test_parquet_keeps_every_column_and_row(warehouse, tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "ROW_GROUP_BYTES", 1)
    table = pq.read_table(path := tagged(warehouse, tmp_path / "out.parquet", "body"))
    source = pq.read_table(warehouse)
    assert table.schema.names == [*TYPED, "entities"]
    assert table.schema.types[:-1] == source.schema.types
    assert table.drop_columns(["entities", "kind"]) == source.drop_columns("kind")
    assert table["kind"].to_pylist() == TYPED["kind"].to_pylist()
    entity = {"start": 1, "end": 3, "label": "LOC", "text": "兰州", "score": 0.9}
    assert table["entities"].to_pylist() == [[entity], [], []]
    assert pq.ParquetFile(path).num_row_groups == 3


@pytest.mark.parametrize("tool", ["pandas", "polars", "duckdb"])
def test_other_tools_read_the_parquet_as_it_is(warehouse, tmp_path, tool):
    library, path = pytest.importorskip(tool), tagged(warehouse, tmp_path / "out.parquet", "body")
    frame = library.read_parquet(str(path))
    cells = (
        [row[-1] for row in frame["entities"].fetchall()] if tool == "duckdb" else frame["entities"]
    )
    assert [[entity["text"] for entity in cell] for cell in cells] == [["兰州"], [], []]


def test_parquets_values_become_json(warehouse, tmp_path):
    first = tagged(warehouse, tmp_path / "out", "body").read_text("utf-8").splitlines()[0]
    assert first.startswith('{"n": 1, "at": "1970-01-01') and '"price": 1.10, "kind": "甲"' in first


def test_rows_in_any_order_and_no_rows_keep_their_columns(warehouse, tmp_path):
    results = [*map(found, read_corpus(warehouse, text_column="body"))]
    path, tables = tmp_path / "out.parquet", []
    for parts in ([[results[2], results[0], results[1]]], []):
        write_results(parts, path, Output("parquet"), LABELS, ids=True, source=warehouse)
        tables.append(pq.read_table(path))
    assert tables[0]["n"].to_pylist() == [3, 1, None]
    assert tables[0].schema == tables[1].schema and "link_score" in str(tables[1].schema)


def test_json_records_get_the_types_that_all_of_them_need(tmp_path):
    source = jsonl(
        tmp_path / "in.jsonl",
        {"text": "甲", "late": None, "x": 1, "mixed": 1, "m": {"a": 1}, "empty": {}},
        {"text": "乙", "late": 2, "x": 0.5, "mixed": "一", "m": {"b": "二"}, "new": True},
    )
    assert pq.read_table(tagged(source, tmp_path / "a.parquet")).to_pydict() == {
        "text": ["甲", "乙"],
        "late": [None, 2],
        "x": [1.0, 0.5],
        "mixed": ["1", "一"],
        "m": [{"a": 1, "b": None}, {"a": None, "b": "二"}],
        "empty": ["{}", None],
        "new": [None, True],
        "entities": [[], []],
    }


def test_tokens_gain_the_text_that_the_offsets_count(tmp_path):
    pq.write_table(pa.table({"tokens": [["去", "兰州"]]}), source := tmp_path / "in.parquet")
    [row] = pq.read_table(tagged(source, tmp_path / "out.parquet")).to_pylist()
    assert (row["tokens"], row["text"], row["entities"][0]["start"]) == (
        ["去", "兰州"],
        "去兰州",
        1,
    )


# Redaction

SECRET = {
    "id": "王安-1",
    "text": "😀王安说：找王安，13800138000",
    "phone": 8613800138000,
    "count": 3,
    "cc": {"to": ["给王安"], "chars": ["王", "安"]},
}


def secret(document):
    return result(document, (1, 3, "PER"), (9, 20, "PHONE"), id="P7", name="王安石")


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("name", ["in.jsonl", "in.parquet", "in.xlsx"])
def test_no_format_holds_a_redacted_mention(tmp_path, name, format):
    source, record = tmp_path / name, SECRET | {"label": [[1, 3, "PER"]]}
    if name == "in.xlsx":
        cells = {k: json.dumps(v, ensure_ascii=False) for k, v in record.items() if k == "label"}
        cells = record | cells | {"cc": "给王安"}
        save_table(source, [list(cells), list(cells.values())])
    elif name == "in.parquet":
        pq.write_table(pa.Table.from_pylist([SECRET | {"key": uuid.uuid4().bytes}]), source)
    else:
        jsonl(source, record)
    path, results = tmp_path / f"out.{format}", [*map(secret, read_corpus(source))]
    written(path, results, labels=["PER", "PHONE"], format=format, redact=True)
    if format == "parquet":
        content = str(pq.read_table(path).to_pylist())
    else:
        content = str(rows_of(path)) if format == "xlsx" else path.read_text("utf-8")
    assert not re.search(r"王|安|13800138000|P7|\[1, 3", content)
    if format == "label-studio":
        path.write_text(content.replace('"predictions"', '"annotations"'), "utf-8")
    spans = [(1, 6, "PER"), (9, 14, "PER"), (15, 22, "PHONE")]
    if format != "uer":  # which holds no text
        assert spans_of(path) == [("😀[PER]说：找[PER]，[PHONE]", spans)]


def test_redaction_changes_only_what_holds_a_mention(tmp_path):
    pq.write_table(pa.Table.from_pylist([SECRET] * 2), source := tmp_path / "in.parquet")
    first, second = read_corpus(source)
    path = written(tmp_path / "out.parquet", [secret(first), result(second)], redact=True)
    table = pq.read_table(path).drop_columns("entities")
    changed = {"id": "[PER]-1", "phone": None, "cc": {"to": ["给[PER]"], "chars": None}}
    assert table.to_pylist() == [SECRET | changed | {"text": table["text"][0].as_py()}, SECRET]
    assert table.schema == pq.read_schema(source)


def test_a_short_mention_is_not_redacted_from_other_numbers_and_words(tmp_path):
    kept = {"id": 16, "day": "2024-5-6", "price": 6.5, "note": "EMAIL第61条"}
    record = kept | {"text": "６号，ai说AI", "floor": 6, "to": "给ＡＩ，6楼"}
    [document] = read_corpus(jsonl(tmp_path / "in.jsonl", record))
    line = json.loads(text("json", [result(document, (0, 1, "N"), (6, 8, "ORG"))], redact=True))
    changed = {"text": "[N]号，[ORG]说[ORG]", "floor": None, "to": "给[ORG]，[N]楼"}
    assert line == kept | changed | {"entities": line["entities"]}


@settings(max_examples=100, derandomize=True, deadline=None)
@given(labelled_texts())
def test_redaction_keeps_just_the_characters_outside_every_occurrence(labelled):
    content, spans = labelled[0].replace("；", ";"), labelled[1]
    line = json.loads(text("json", [result(Document(content), *spans)], redact=True))
    hidden = {
        at + i
        for start, end, _ in spans
        for at in range(len(content))
        if content.startswith(content[start:end], at)
        for i in range(end - start)
    }
    kept = "".join(character for i, character in enumerate(content) if i not in hidden)
    assert re.sub(r"\[(LOC|PER)]", "", line["text"]) == kept
    marks = [(*mark.span(), mark[1]) for mark in re.finditer(r"\[(\w+)]", line["text"])]
    assert [(e["start"], e["end"], e["label"]) for e in line["entities"]] == marks
