"""A warehouse's JSON lines and Parquet, read for tagging: every row and field comes through."""

import datetime
import decimal

import pyarrow as pa
import pytest

from lattice import LatticeError, read_corpus
from lattice.corpus.discovery.splits import find_splits
from lattice.corpus.options import ReadOptions
from lattice.corpus.reading import read_in_parts
from tests.corpus.forms import json_lines
from tests.corpus.packing import parquet
from tests.corpus.sheets import save_table, spans_of, tagged

ROWS = [
    {"id": i, "text": "标题", "body": body, "tags": [1, 2], "items": [{"sku": "a"}], "day": "5-1"}
    for i, body in enumerate(["合肥下雨", None, "", "去兰州"] * 100)
]


def to_tag(path, **options):
    return [
        document for part in read_in_parts(path, ReadOptions(**options), "tag") for document in part
    ]


@pytest.mark.parametrize("column", ["body", "3", "Body"])
@pytest.mark.parametrize(
    "form", [json_lines, lambda rows: parquet(pa.Table.from_pylist(rows).to_pydict())]
)
def test_the_named_field_is_the_text_and_the_others_are_kept(save, caplog, form, column):
    documents = to_tag(save(form(ROWS)), text_column=column)
    assert [(d.id, d.text) for d in documents] == [(r["id"], r["body"] or "") for r in ROWS]
    assert [dict(document.fields) for document in documents] == ROWS
    assert {(d.entities, d.read_from) for d in documents} == {(None, ("body",))}
    assert caplog.text == ""


def test_parquet_keeps_its_types(save):
    columns = {
        "text": pa.array(["合肥"]).dictionary_encode(),
        "price": [decimal.Decimal("1.10")],
        "day": [datetime.date(2024, 5, 1)],
        "image": [b"\xff"],
        "vector": pa.array([[0.5]], pa.list_(pa.float32())),
    }
    for read in (to_tag, read_corpus):
        (document,) = read(save(parquet(columns)))
        assert document.text == "合肥"
        assert document.fields.batch.schema.types == pa.table(columns).schema.types


def test_a_pipe_takes_the_named_field(pipe):
    documents = to_tag(pipe(json_lines([{"body": "合肥"}, {"body": None}])), text_column="body")
    assert [document.text for document in documents] == ["合肥", ""]


def test_a_null_that_was_left_out_keeps_its_row(save, caplog):
    documents = to_tag(save(json_lines([{"id": 1}, {"id": 2, "text": "合肥"}])))
    assert [(document.id, document.text) for document in documents] == [(1, ""), (2, "合肥")]
    assert "line 1" in caplog.text


def test_labels_that_a_build_would_refuse_do_not_stop_tagging(save):
    rows = [
        {"text": "😀今天合肥下雨了", "label": [[4, 6, "LOC"]]},
        {"text": "好", "label": [[0, 9]]},
    ]
    assert [document.fields for document in to_tag(save(json_lines(rows)))] == rows


def test_only_sure_labels_give_way_to_new_ones(save):
    for fields, read_from in [
        ({"tags": {"city": "合肥"}}, ()),
        ({"label": [[0, 2, "X"]]}, ("label",)),
    ]:
        (document,) = to_tag(save(json_lines([{"text": "合肥", **fields}])))
        assert document.read_from == ("text", *read_from)


def test_a_field_that_is_not_there_is_refused_with_those_that_are(save):
    for options in ({"text_column": "message"}, {}):
        with pytest.raises(LatticeError, match="'id', 'body'") as caught:
            to_tag(save(json_lines([{"id": 1, "body": "合肥"}] * 2)), **options)
        assert "text_column" in caught.value.options


@pytest.mark.parametrize("bad", ['{"text": 5}', '{"body": "合肥"}', '{"text": "合', "[1]"])
def test_a_bad_record_names_its_file_and_line(save, bad):
    path = save(json_lines([{"text": "合肥"}] * 600) + bad + "\n")
    with pytest.raises(LatticeError) as caught:
        to_tag(path)
    assert (caught.value.file, caught.value.line) == (str(path), 601)


def test_a_bad_parquet_row_is_named(save):
    texts = pa.array([b"a"] * 600 + [b"\xff"]).view(pa.string())
    with pytest.raises(LatticeError) as caught:
        to_tag(save(parquet({"text": texts})))
    assert caught.value.line == 601


def test_parquet_remembers_the_column_that_was_tagged(save, tmp_path):
    source = save(json_lines([{"text": "兰州新闻", "body": "去兰州"}]))
    first = tagged(source, tmp_path / "a.parquet", "body")
    assert spans_of(first) == [("去兰州", [(1, 3, "LOC")])]
    source = save(parquet(pa.table({"body": ["去兰州"]}).to_pydict()))
    assert spans_of(tagged(source, tmp_path / "b.parquet", "body")) == spans_of(first)


def test_cells_with_no_value_are_named_once(tmp_path, caplog):
    path = save_table(tmp_path / "a.xlsx", [["text", "total"], ["去兰州", "=1+1"]])
    to_tag(*find_splits([path])["train"])
    assert caplog.text.count("cells that have no value") == 1
