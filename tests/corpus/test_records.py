"""UER, JSON and Parquet: the formats with one record a row."""

import gzip
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lattice import Document, Entity, read_corpus
from tests.corpus.forms import (
    AWKWARD,
    CONTAINERS,
    CORPUS,
    LETTERS,
    SHAPES,
    agreed,
    as_uer,
    built,
    corpora,
    counts,
    json_lines,
    mentions,
    tags_of,
)
from tests.corpus.packing import parquet

GOOD = SHAPES["doccano"](CORPUS[0])
UER = as_uer(CORPUS)


@given(corpora(), st.sampled_from(list(LETTERS)))
def test_uer_round_trip(save, corpus, scheme):
    assert agreed(save(as_uer(corpus, scheme))) == corpus


@pytest.mark.parametrize(
    "content",
    [
        UER.partition("\n")[2],
        UER.replace("\n", " \r\n\r\n"),
        UER.replace(" ", "\x02"),
        UER.replace("\t", ","),
        UER.replace("text_a\tlabel", "Text\tLabels"),
        "\n".join("\t".join(row.split("\t")[::-1]) for row in UER.split("\n")),
        "text_a\tlabel\n" + "".join(f"{d.text}\t{' '.join(tags_of(d))}\n" for d in CORPUS),
    ],
    ids=["no header", "loose", "paddle", "commas", "other names", "swapped", "unspaced"],
)
def test_uer_saved_another_way(save, content):
    assert agreed(save(content)) == CORPUS


@pytest.mark.parametrize("cell", ['" 好 "', '""" 好 """'])
def test_a_quotation_in_uer_keeps_its_quotes(save, cell):
    assert agreed(save(f"{UER}{cell}\tO O O\n"))[-1].text == '"好"'


def test_uer_without_labels(save):
    assert agreed(save("text_a\n合 肥\n星河 A\n")) == [Document("合肥"), Document("星河A")]


def test_uer_predictions_are_read_beside_their_text(save, refusal):
    written = "pred_label\n" + "".join(" ".join(tags_of(d)) + "\n" for d in CORPUS)
    assert "hold no text" in refusal(written).cause
    rows = zip(["text_a", *(d.text for d in CORPUS)], written.splitlines(), strict=True)
    assert agreed(save("\n".join(map("\t".join, rows)))) == CORPUS


@pytest.mark.parametrize(
    ("row", "cause"),
    [("合 肥\tO", "2 tokens but 1 tags"), ("合 肥", "1 fields"), ("合 肥\tO X", "not a tag")],
)
def test_a_damaged_uer_row_is_named(refusal, row, cause):
    error = refusal(f"{UER}{row}\n")
    assert (error.line, cause in error.cause) == (5, True)


@pytest.mark.parametrize("shape", SHAPES)
@settings(max_examples=25)
@given(corpora(AWKWARD + "\t\r\n"), st.sampled_from(list(CONTAINERS)))
def test_json_round_trip(save, shape, corpus, container):
    path = save(CONTAINERS[container](list(map(SHAPES[shape], corpus))))
    assert agreed(path, offsets="code-points" if "doccano" in shape else None) == corpus


@settings(max_examples=20)
@given(corpora(AWKWARD + "\t\r\n"), st.booleans(), st.booleans())
def test_parquet_round_trip(save, corpus, numbered, packed):
    tags = list(map(tags_of, corpus))
    names = sorted({tag for row in tags for tag in row}) if numbered else None
    tags = [list(map(names.index, row)) for row in tags] if numbered else tags
    data = parquet({"tokens": [list(d.text) for d in corpus], "ner_tags": tags}, names)
    assert agreed(save(gzip.compress(data) if packed else data)) == corpus


def test_parquet_tags_under_another_name(save):
    data = parquet({"tokens": [["合", "肥"]], "ner_label": [["B-LOC", "I-LOC"]]})
    assert agreed(save(data)) == [Document("合肥", (Entity(0, 2, "LOC"),))]


def test_parquet_faults(save, refusal):
    tokens = [["合", "肥"]] * 300
    assert "tags are numbers" in refusal(parquet({"tokens": tokens, "tags": [[0, 1]] * 300})).cause
    data = parquet({"tokens": tokens, "ner_tags": [[0, 0]] * 299 + [[0, 7]]}, ["O"])
    assert refusal(data).line == 300
    assert "cut short" in refusal(data[:-20]).cause
    assert (
        "no text: its keys are 'word', 'tag'"
        in refusal(parquet({"word": ["合"], "tag": ["O"]})).cause
    )
    withheld = parquet({"tokens": tokens[:1], "ner_tags": [[-1, -1]]}, ["O"])
    assert agreed(save(withheld)) == [Document("合肥")]


def test_ids_and_empty_records_are_kept_for_predict_and_skipped_by_a_build(save):
    path = save(json_lines([{"id": "a", "text": "合肥"}, {"id": 0, "text": ""}, {}]))
    assert list(read_corpus(path)) == [
        Document("合肥", id="a"),
        Document("", id=0),
        Document(""),
    ]
    assert (built(path)[0], counts(path)) == ([Document("合肥")], {"empty_records": 2})


def test_a_class_for_the_whole_text_is_no_entity(save):
    records = [{"text": "合肥", "label": label} for label in ("good", 1, ["sport"])]
    assert agreed(save(json_lines(records))) == [Document("合肥")] * 3


@pytest.mark.parametrize(
    ("text", "span"),
    [
        ("😀😀在合肥吗", {"start": 5, "end": 7, "text": "合肥", "label": "LOC"}),
        ("😀在合肥", {"start": 3, "end": 5, "text": "合肥", "labels": ["LOC"]}),
        ("在合肥吗", {"start_idx": 1, "end_idx": 2, "entity": "合肥", "type": "LOC"}),
    ],
)
def test_offsets_are_converted_where_the_spans_own_text_shows_how(save, text, span):
    path = save(json_lines([{"text": text, "entities": [span]}]))
    assert mentions(agreed(path)[0]) == [("合肥", "LOC")]
    assert counts(path).keys() <= {"converted_offsets"}


@pytest.mark.parametrize(("text", "start"), [("胃痛", 0), ("发热，胃痛", 3)])
def test_ccks_2019_counts_from_zero(save, text, start):
    span = {"label_type": "BODY", "start_pos": start, "end_pos": start + 1}
    path = save(json_lines([{"originalText": text, "entities": [span]}] * 3))
    assert mentions(agreed(path)[0]) == [("胃", "BODY")]


def test_nested_spans_are_all_kept_and_counted(save):
    spans = [[0, 2, "LOC"], [0, 4, "ORG"], [0, 4, "ORG"], [3, 5, "X"]]
    path = save(json_lines([{"text": "合肥公司楼", "label": spans}]))
    assert agreed(path)[0].entities == (Entity(0, 4, "ORG"), Entity(0, 2, "LOC"), Entity(3, 5, "X"))
    assert counts(path) == {"repeated_spans": 1, "overlapping_spans": 2, "crossing_spans": 1}


def test_label_studio_tasks_that_are_not_done(save):
    done, other = map(SHAPES["label-studio"], CORPUS[:2])
    done["annotations"] = [*other["annotations"], *done["annotations"], {"was_cancelled": True}]
    path = save(json.dumps([{"data": {"text": "未标"}, "annotations": []}, done]))
    assert built(path)[0] == CORPUS[:1]
    assert counts(path) == {"unannotated_tasks": 1, "other_annotations": 1}
    assert list(read_corpus(path)) == [Document("未标"), CORPUS[0]]


def test_half_a_surrogate_pair_keeps_its_place(save):
    path = save('{"text": "\\ud83d合肥", "label": [[1, 3, "LOC"]]}')
    assert agreed(path) == [Document("\ufffd合肥", (Entity(1, 3, "LOC"),))]


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ({"text": "合肥", "label": [[0, 3, "LOC"]]}, "outside its text of 2 characters"),
        ({"text": "合肥", "label": [[-1, 1, "LOC"]]}, "outside its text"),
        ({"text": "合肥", "label": [[1, 1, "LOC"]]}, "empty or reversed"),
        ({"text": "合肥", "label": [[0, 1.5, "LOC"]]}, "not an offset"),
        ({"text": "合肥", "label": [[0, 1, ""]]}, "has the label ''"),
        ({"text": "合肥", "label": {"LOC": {"芜湖": [[0, 1]]}}}, "but says it is '芜湖'"),
        ({"text": ["合", "肥"], "label": ["O"]}, "2 tokens but 1 tags"),
        ({"text": ["合", "肥"], "label": []}, "2 tokens but 0 tags"),
        ({"text": ["合", "肥"], "label": ["LOC", "LOC"]}, "not a tag"),
        ({"text": ["合", "肥"], "label": ["B-ORG|B-LOC", "O"]}, "not a tag"),
        ({"text": "合肥", "label": [[0, 0, "X", "合"], [1, 1, "X", "湖"]]}, "says it is '湖'"),
        (
            {
                "data": {"text": "合肥"},
                "annotations": [{"result": [{"value": {"start": 0, "end": 1}}]}],
            },
            "has the label None",
        ),
        ({"text": "合肥"}, "has no labels, unlike"),
        ({"body": "合肥"}, "has no text"),
    ],
)
def test_a_damaged_record_is_named(refusal, record, cause):
    for container, line in [("lines", 3), ("array by line", 4)]:
        error = refusal(CONTAINERS[container]([GOOD, GOOD, record, GOOD]))
        assert (error.line, cause in error.cause) == (line, True)


@pytest.mark.parametrize(
    ("content", "line"),
    [
        (json_lines([GOOD]) + '{"text": "合肥"\n' + json_lines([GOOD]), 2),
        ("x" + json_lines([GOOD] * 3), 1),
        (CONTAINERS["array by line"]([GOOD] * 2)[:-2], 3),
        (CONTAINERS["array by line"]([GOOD] * 2).replace(",\n", "\n"), 3),
        (str(GOOD), 1),
        ("// exported\n" + json.dumps(SHAPES["ccks"](CORPUS[0]), indent=2), 1),
    ],
)
def test_broken_json_is_named(refusal, content, line):
    error = refusal(content)
    assert (error.line, "not valid JSON" in error.cause) == (line, True)


def test_an_array_longer_than_a_chunk(save):
    long = Document("合肥😀" * 700, (Entity(0, 2, "LOC"),))
    path = save(json.dumps([SHAPES["doccano"](long)] * 400, ensure_ascii=False))
    assert built(path)[0] == [long] * 400


def test_the_manuals_examples(save, fixtures):
    manual = (fixtures.parent / "docs" / "formats.md").read_text(encoding="utf-8")
    examples = re.findall(r"\| `(\{.*\})` \|", manual) + re.findall(r"```text\n([^`]*)", manual)
    lines = manual.partition("## Labels within a line")[2].partition("\n## ")[0]
    examples += [line.replace("\\|", "|") for line in re.findall(r"\| `(.*?下雨.*?)` \|", lines)]
    found = [agreed(save(example)) for example in dict.fromkeys(examples)]
    assert found == [[Document("合肥下雨", (Entity(0, 2, "LOC"),))]] * 27


@pytest.mark.parametrize(
    "labels",
    [
        {"entity_list": [{"entity_index": {"begin": 1, "end": 3}, "entity_type": "LOC"}]},
        {"entity_list": [{"char_span": [1, 3], "type": "LOC", "text": "合肥"}]},
        {"ner": [{"index": [1, 2], "type": "LOC"}], "word": [[0], [1, 2]]},
        {"labels": [["T0", "LOC", 1, 3, "合肥"]]},
        {"seg": ["S", "B", "E"], "bio": ["O", "B-LOC", "I-LOC"]},
        {"labels": "O,B-LOC,I-LOC"},
        {"ids": ["S-1", "S-2", "S-3"], "BIO_label": "O B-LOC I-LOC"},
    ],
)
@pytest.mark.parametrize("text", ["在合肥", ["在", "合", "肥"]])
def test_other_projects_records(save, text, labels):
    path = save(json_lines([{"sentence": text, **labels}, {"sentence": text, "entity_list": []}]))
    assert agreed(path) == [Document("在合肥", (Entity(1, 3, "LOC"),)), Document("在合肥", ())]


@pytest.mark.parametrize(
    ("record", "text", "spans"),
    [
        ({"tokenized_text": [*"从兰州来"], "ner": [[1, 2, "LOC"]]}, "从兰州来", [(1, 3, "LOC")]),
        ({"tokens": [*"从兰州来"], "ner": [[1, 2, "LOC"]]}, "从兰州来", [(1, 3, "LOC")]),
        ({"tokens": ["去", "New", "York"], "ner": [[1, 2, "LOC"]]}, "去New York", [(1, 9, "LOC")]),
        ({"tokenized_text": ["你好"], "ner": []}, "你好", []),
        (
            {
                "context": "赵某在兰州",
                "entities": [{"label": "NS", "span": ["3;5"]}, {"label": "NT", "span": []}],
            },
            "赵某在兰州",
            [(3, 5, "NS")],
        ),
        (
            {"input": "从南宁来", "output": {"entities": {"地名": ["南宁"]}}},
            "从南宁来",
            [(1, 3, "地名")],
        ),
        (
            {
                "instruction": "找出地名",
                "input": "从南宁来",
                "output": '```json\n{"地名": ["南宁"]}\n```',
            },
            "从南宁来",
            [(1, 3, "地名")],
        ),
        ({"input": "你好", "output": "[]"}, "你好", []),
        ({"文本": "从南宁来", "entities": [["南宁", "地名"]]}, "从南宁来", [(1, 3, "地名")]),
    ],
)
def test_gliner_cail_and_instruction_data(save, record, text, spans):
    for content in (json.dumps([record]), json_lines([record])):
        assert agreed(path := save(content)) == [Document(text, tuple(Entity(*s) for s in spans))]
        assert counts(path) == {}


def test_two_keys_that_could_be_the_text_are_refused(save, refusal):
    content = json_lines([{"sentence": "合肥", "content": "芜湖"}])
    error = refusal(content)
    assert ("'sentence', 'content'" in error.cause, list(error.options)) == (True, ["text_column"])
    assert agreed(save(content), text_column="content") == [Document("芜湖")]


def test_a_second_list_of_labels_is_named(save):
    path = save(json_lines([{**GOOD, "nested": [[0, 2, "X"]]}]))
    assert built(path)[1].notes["other_labels"].examples[0].found == "nested"


def test_labels_that_cannot_be_read_are_pointed_out(save, refusal):
    path = save(json_lines([{"text": "合肥", "entity": [{"name": "合肥", "type": "LOC"}]}]))
    assert built(path)[1].format == "json (no labels found in entity)"
    assert "has no text" in refusal(json.dumps([{"body": "合 肥"}], indent=2)).cause
    gap = {"text": "合肥市", "ner": [{"index": [0, 2], "type": "LOC"}]}
    assert "has a gap" in refusal(json_lines([gap])).cause
    assert counts(save(json_lines([{"input": "合肥", "output": "LOC"}]))) == {"unread_labels": 1}


def test_a_short_clinical_ccks_file_counts_from_zero(save):
    span = {"label_type": "解剖部位", "start_pos": 2, "end_pos": 3}
    path = save(json_lines([{"originalText": "患者胃痛", "entities": [span]}]))
    assert mentions(agreed(path)[0]) == [("胃", "解剖部位")]
