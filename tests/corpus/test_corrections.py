"""Columns of mentions, as `predict` writes them and as people then type in them."""

import os
import random
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lattice import Document, LatticeError, read_corpus
from tests.corpus.sheets import result, rows_of, save_table, spans_of, written

LABELS = ("LOC", "ORG")
NOODLES, UNIVERSITY, FLAT = "兰州拉面店开在兰州", "兰州大学在兰州", "锦绣北苑6-6-601"
FIRST, SECOND = (0, 2, "LOC"), (7, 9, "LOC")


@pytest.fixture(params=["a.xlsx", "a.csv"])
def edited(request, tmp_path):
    """The file of one text's predictions, after someone typed into some of its columns."""

    def edited(text, spans, cells):
        path = written(tmp_path / request.param, [result(Document(text), *spans)], labels=LABELS)
        row = dict(zip(*rows_of(path), strict=True))
        row |= {f"entities:{k}" if k in LABELS else k: cell for k, cell in cells.items()}
        return save_table(path, [list(row), list(row.values())])

    return edited


@pytest.mark.parametrize(
    ("text", "spans", "cells"),
    [
        (NOODLES, [FIRST, SECOND], ["兰州; 兰州", ""]),
        (NOODLES, [SECOND], ["兰州#2", ""]),
        (UNIVERSITY, [(0, 4, "ORG"), (5, 7, "LOC")], ["兰州", "兰州大学"]),
        (UNIVERSITY, [(0, 4, "ORG"), FIRST], ["兰州#1", "兰州大学"]),
        ("6#1单元6", [(0, 1, "LOC"), (5, 6, "ORG")], ["6 #1", "6#2"]),
    ],
)
def test_a_mention_has_a_number_only_where_it_needs_one(edited, text, spans, cells):
    assert rows_of(edited(text, spans, {}))[1][1:3] == cells
    assert spans_of(edited(text, spans, {"entities": ""})) == [(text, spans)]


@pytest.mark.parametrize(
    ("text", "before", "cells", "after"),
    [
        (NOODLES, [FIRST, SECOND], {"LOC": "兰州＃2"}, [SECOND]),
        (NOODLES, [FIRST, SECOND], {"LOC": ""}, []),
        (NOODLES, [FIRST, SECOND], {"LOC": "兰州", "ORG": "兰州拉面店"}, [(0, 5, "ORG"), SECOND]),
        (NOODLES, [FIRST], {"LOC": "兰州", "ORG": "兰州拉面店"}, [(0, 5, "ORG"), SECOND]),
        (NOODLES, [SECOND], {"ORG": "兰州"}, [(0, 2, "ORG"), SECOND]),
        (UNIVERSITY, [(0, 4, "ORG"), FIRST], {"LOC": "兰州"}, [(0, 4, "ORG"), (5, 7, "LOC")]),
        (NOODLES, [], {"LOC": "兰州；\n兰州；"}, [FIRST, SECOND]),
        (UNIVERSITY, [], {"LOC": "兰州", "ORG": "兰州大学"}, [(0, 4, "ORG"), (5, 7, "LOC")]),
        ("兰州大学", [(0, 4, "ORG")], {"LOC": "兰州"}, [(0, 4, "ORG"), FIRST]),
        ("兰州", [FIRST], {"LOC": "", "ORG": "兰州"}, [(0, 2, "ORG")]),
        ("兰州", [FIRST], {"LOC": "兰州#1", "ORG": "兰州#1"}, [FIRST, (0, 2, "ORG")]),
        ("从西宁到兰州", [], {"LOC": "西宁、兰州"}, [(1, 3, "LOC"), (4, 6, "LOC")]),
        ("A;B在兰州", [(0, 3, "LOC")], {"LOC": "A;B; 兰州"}, [(0, 3, "LOC"), (4, 6, "LOC")]),
        ("去兰州", [(1, 3, "LOC")], {"text": "他去兰州"}, [(2, 4, "LOC")]),
    ],
)
def test_edits(edited, caplog, text, before, cells, after):
    assert spans_of(edited(text, before, cells)) == [(cells.get("text", text), after)]
    assert not caplog.text


@pytest.mark.parametrize(
    ("text", "before", "cells", "cause"),
    [
        (NOODLES, [FIRST, SECOND], {"LOC": "兰州"}, "'兰州' occurs 2 times"),
        (NOODLES, [FIRST, SECOND], {"LOC": "兰州", "ORG": "兰州"}, "under LOC and ORG"),
        (NOODLES, [FIRST, SECOND], {"LOC": "", "ORG": "兰州"}, "'兰州' occurs 2 times"),
        (NOODLES, [SECOND], {"LOC": "兰州"}, "'兰州' occurs 2 times"),
        ("兰州", [FIRST], {"ORG": "兰州"}, "under LOC and ORG"),
        ("兰州", [FIRST], {"LOC": "兰州#1", "ORG": "兰州"}, "under LOC and ORG"),
        (FLAT, [], {"LOC": "6", "ORG": "6"}, "under LOC and ORG"),
        (NOODLES, [], {"LOC": "西宁"}, "the LOC mention '西宁' is not in the text"),
        (NOODLES, [], {"LOC": "兰州#3"}, "'兰州#3' is not in the text"),
        (NOODLES, [], {"entities": "[{"}, "entities is damaged"),
    ],
)
def test_an_edit_that_has_two_readings_or_none_is_refused(edited, text, before, cells, cause):
    with pytest.raises(LatticeError, match=f"line 2: .*{cause}") as error:
        spans_of(edited(text, before, cells))
    assert "兰州#2" in error.value.hint


def test_a_new_mention_takes_every_free_place_and_its_row_is_named(edited, caplog):
    assert spans_of(edited(NOODLES, [], {"LOC": "兰州"})) == [(NOODLES, [FIRST, SECOND])]
    assert "line 2: '兰州'" in caplog.text


def test_an_unchanged_mention_stays_when_an_edit_uncovers_its_twin(edited, caplog):
    path = edited(UNIVERSITY, [(0, 4, "ORG"), (5, 7, "LOC")], {"ORG": ""})
    assert spans_of(path) == [(UNIVERSITY, [(5, 7, "LOC")])]
    assert "line 2: '兰州'" in caplog.text


def test_every_faulty_row_is_named_at_once(tmp_path):
    rows = [["text", "entities:LOC"], *[["兰州", "兰州"], ["兰州", "西宁"]] * 10]
    with pytest.raises(LatticeError) as error:
        spans_of(save_table(tmp_path / "a.csv", rows))
    assert re.findall(r"line (\d+)", str(error.value)) == [str(n) for n in range(3, 22, 2)]


@pytest.mark.parametrize(
    "name",
    ["PER", "per", "entities：PER", "ENTITIES:PER", "Entities: PER", "entities_PER", "实体：PER"],
)
def test_a_new_column_in_any_spelling(edited, name):
    path = edited("王安在兰州", [(3, 5, "LOC")], {name: "王安"})
    assert spans_of(path) == [("王安在兰州", [(0, 2, "PER"), (3, 5, "LOC")])]


def test_new_columns_are_read_or_named_however_late_they_begin(tmp_path, caplog):
    results = [result(Document("王安买茶"))] * 300
    rows = rows_of(path := written(tmp_path / "a.xlsx", results, labels=LABELS))
    rows[0] += ["商品", "loc", "备注", "进度", ""]
    rows[-1] += ["茶", "王安", "王安", "已核对", "买"]
    assert spans_of(save_table(path, rows))[-1][1] == [(0, 2, "LOC"), (3, 4, "商品")]
    assert "not read as labels: '进度', 'column 9'" in caplog.text


def test_the_users_own_column_is_no_label(tmp_path):
    rows = [
        ["客户", "PER", "text", "entities:LOC", "entities"],
        ["王安", "8.5", "王安来了", "", "[]"],
    ]
    assert spans_of(save_table(tmp_path / "a.csv", rows)) == [("王安来了", [])]


def test_columns_headed_as_mentions_are_the_only_ones_read(save, caplog):
    path = save("客户,TEXT,ENTITIES:LOC,商品\n王安,王安在兰州买茶,兰州,茶\n")
    assert spans_of(path) == [("王安在兰州买茶", [(3, 5, "LOC")])]
    assert "not read as labels: '客户', '商品'" in caplog.text


def test_corrections_outrank_the_json_in_any_case(save):
    path = save('TEXT,ENTITIES:LOC,ENTITIES\n去兰州,兰州,"[[0, 1, ""LOC""]]"\n')
    assert spans_of(path) == [("去兰州", [(1, 3, "LOC")])]


def test_cells_with_no_numbers_keep_the_offsets_beside_them(tmp_path):
    rows = [
        ["text", "entities:LOC", "entities"],
        [NOODLES, "兰州", '[[7, 9, "LOC"], [2, 5, "ORG"]]'],
    ]
    assert spans_of(save_table(tmp_path / "a.csv", rows)) == [(NOODLES, [(2, 5, "ORG"), SECOND])]


def test_a_sheet_typed_with_a_column_for_each_label(save, caplog):
    rows = "1,林岚从西宁到兰州,西宁; 兰州,林岚,,,好\n2,买了茶叶,,,,茶叶,\n"
    rows += f"3,{UNIVERSITY},兰州,,兰州大学,,\n"
    assert [spans for _, spans in spans_of(save("id,text,LOC,PER,ORG,GOODS,备注\n" + rows))] == [
        [(0, 2, "PER"), (3, 5, "LOC"), (6, 8, "LOC")],
        [(2, 4, "GOODS")],
        [(0, 4, "ORG"), (5, 7, "LOC")],
    ]
    assert not caplog.text
    path = save("id,text,城市,客户,单位,商品,备注\n" + rows)
    assert [document.entities for document in read_corpus(path)] == [None] * 3
    assert "labels: '城市', '客户', '单位', '商品'. To read a column of mentions" in caplog.text


def test_a_cell_that_says_none_is_empty(save):
    path = save("text,LOC,PER\n去兰州,兰州,无\n见王安,-,王安\n")
    assert spans_of(path) == [("去兰州", [(1, 3, "LOC")]), ("见王安", [(1, 3, "PER")])]


def typed(text, gold, label):
    """What a person types: the mentions in text order, with no numbers."""
    return "; ".join(text[start:end] for start, end, each in gold if each == label)


def correct(path, results, golds, labels, caplog):
    """Correct a workbook as a person would. Return the rows that had to be given numbers.

    A cell that shows the right entities is left alone, and any other is typed afresh. In each row
    that a message then names, the person numbers the mentions.
    """
    header, *rows = rows_of(written(path, results, labels=labels))
    for row, (document, predicted, _), gold in zip(rows, results, golds, strict=True):
        for column, label in enumerate(labels, 1):
            shown = [(e.start, e.end, label) for e in predicted if e.label == label]
            if shown != [span for span in gold if span[2] == label]:
                row[column] = typed(document.text, gold, label)
    caplog.clear()
    try:
        spans_of(save_table(path, [header, *rows]))
        message = caplog.text
    except LatticeError as error:
        message = f"{caplog.text}{error}"
    named = {int(line) - 2 for line in re.findall(r"line (\d+)", message)}
    for at in named:
        text = rows[at][0]
        for column, label in enumerate(labels, 1):
            spans = [(text[a:b], a) for a, b, each in golds[at] if each == label]
            items = (f"{s} #{sum(text.startswith(s, i) for i in range(a + 1))}" for s, a in spans)
            rows[at][column] = "; ".join(items)
    save_table(path, [header, *rows])
    return named


@st.composite
def flat_spans(draw, length=8):
    edges = sorted(draw(st.sets(st.integers(0, length))))
    labels = (draw(st.sampled_from([*LABELS, None])) for _ in edges)
    return [span for span in zip(edges, edges[1:], labels, strict=False) if span[2]]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.text("兰州", min_size=8, max_size=8), flat_spans(), flat_spans())
def test_cells_as_predict_would_write_them_say_the_same_in_any_row(
    tmp_path_factory, text, before, after
):
    """Someone who copies our way of numbering is never misread, whatever the row held before."""
    path = tmp_path_factory.getbasetemp() / "a.csv"
    results = [result(Document(text), *spans) for spans in (before, after)]
    header, old, new = rows_of(written(path, results, labels=LABELS))
    if all("#" in item for cell in new[1:3] for item in cell.split("; ") if item):
        assert spans_of(save_table(path, [header, [*new[:3], old[3]]])) == [(text, after)]
    assert spans_of(save_table(path, [header, [*new[:3], ""]])) == [(text, after)]


def spoiled(text, gold, labels, chance):
    """A weak model's entities: some dropped, relabelled, cut short, or marked at a wrong place."""
    spans = []
    for start, end, label in gold:
        other = text.rfind(text[start:end])
        faults = [
            [],
            [(start, end, chance.choice(labels))],
            [(start, max(start + 1, end - 1), label)],
            [(other, other + end - start, label)],
        ]
        spans += chance.choice(faults) if chance.random() < 0.4 else [(start, end, label)]
    return sorted(set(spans))


@pytest.mark.skipif("LATTICE_DATA" not in os.environ, reason="LATTICE_DATA is not set")
def test_400_corrected_rows_of_cluener_are_the_gold_or_are_named(tmp_path, caplog):
    [dev] = Path(os.environ["LATTICE_DATA"], "cluener").glob("dev*")
    texts, golds = zip(*spans_of(dev)[:400], strict=True)
    labels, chance = sorted({span[2] for gold in golds for span in gold}), random.Random(0)
    results = [
        result(Document(text), *spoiled(text, gold, labels, chance))
        for text, gold in zip(texts, golds, strict=True)
    ]
    named = correct(tmp_path / "a.xlsx", results, golds, labels, caplog)
    assert spans_of(tmp_path / "a.xlsx") == list(zip(texts, golds, strict=True))
    assert 0 < len(named) < 20
