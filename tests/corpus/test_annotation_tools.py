"""Exports of annotation tools and language models, whose labels must not be misread."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

from lattice import Document, Entity, LatticeError, build, read_corpus
from lattice.corpus.discovery.splits import find_splits
from lattice_cli.main import cli
from tests.corpus.forms import CONTAINERS, agreed, built, counts, json_lines, mentions
from tests.corpus.packing import fill, parquet, tarred, zipped

RAIN = Document("合肥下雨", (Entity(0, 2, "LOC"),))
PREDICTED = {"text": "合肥下雨", "entities": [{"start": 2, "end": 4, "label": "W"}]}
SCORED = {**PREDICTED, "entities": [{**PREDICTED["entities"][0], "score": 0.9}]}
REGION = {"start": 0, "end": 2, "text": "合肥", "labels": ["LOC"]}


@pytest.mark.parametrize(
    ("record", "entities"),
    [
        ({**PREDICTED, "label": [[0, 2, "LOC"]]}, RAIN.entities),
        ({**PREDICTED, "labels": [[0, 2, "LOC"]]}, RAIN.entities),
        ({**PREDICTED, "label": []}, ()),
        ({**PREDICTED, "tags": ["O", "O", "B-W", "I-W"], "label": []}, ()),
        ({**PREDICTED, "tags": ["O", "O", "B-W", "I-W"], "annotation_id": 1}, ()),
        ({**SCORED, "spans": [{"start": 0, "end": 2, "label": "LOC"}]}, RAIN.entities),
        ({**PREDICTED, "annotation_id": 1, "ner": [REGION]}, RAIN.entities),
        ({**PREDICTED, "annotation_id": 1}, ()),
        ({"data": PREDICTED, "annotations": [{"result": [{"value": REGION}]}]}, RAIN.entities),
    ],
)
def test_the_annotator_wins_over_an_imported_prediction(save, record, entities):
    path = save(json_lines([record]))
    assert (agreed(path), counts(path)) == ([Document("合肥下雨", entities)], {"other_labels": 1})


@pytest.mark.parametrize(
    "record",
    [
        {"entities": [{"start_offset": 0, "end_offset": 2, "label": "LOC"}], "label": []},
        {"entities": [{"start": 0, "end": 2, "label": "LOC"}], "label": ["weather"]},
    ],
)
def test_entities_that_are_no_prediction_stand(save, record):
    assert agreed(save(json_lines([{"text": "合肥下雨", **record}]))) == [RAIN]


EMOJI = {"text": "😀今天合肥下雨了", "label": [[4, 6, "LOC"]]}


def test_offsets_after_an_emoji_are_ambiguous(save, refusal, caplog):
    path = save(json_lines([EMOJI]))
    for offsets, mention in [("utf-16", "合肥"), ("code-points", "肥下")]:
        assert mentions(agreed(path, offsets=offsets)[0]) == [(mention, "LOC")]
    assert caplog.text == ""
    error = refusal(json_lines([EMOJI]))
    assert "'肥下' by code points, but '合肥' by UTF-16 units" in error.cause
    assert (error.line, error.options) == (1, {"offsets": "utf-16"})


@pytest.mark.parametrize(
    ("other", "mention"),
    [
        ({"text": "😀在合肥", "label": [[3, 5, "LOC"]]}, "合肥"),  # too far for code points
        ({"text": "😀合肥", "label": [[1, 3, "LOC"]]}, "肥下"),  # no unit begins at 1
        ({"text": "😀在合肥吗", "label": [[3, 5, "LOC", "合肥"]]}, "合肥"),
    ],
)
def test_another_record_may_settle_the_counting(save, other, mention):
    found = agreed(save(json_lines([EMOJI, other])))
    assert list(map(mentions, found)) == [[(mention, "LOC")], [("合肥", "LOC")]]


@pytest.mark.parametrize(
    "record",
    [
        {"text": "合肥😀", "label": [[0, 2, "LOC"]]},
        {**EMOJI, "offsets": "utf-16"},
        {"text": EMOJI["text"], "entities": [{"start": 3, "end": 5, "label": "LOC"}]},
        [EMOJI["text"], {"entities": [[3, 5, "LOC"]]}],
    ],
)
def test_offsets_that_the_record_settles(save, record):
    path = save(json.dumps([record]))
    assert (mentions(agreed(path)[0]), counts(path)) == ([("合肥", "LOC")], {})


@pytest.mark.parametrize("ids", [True, False])
@pytest.mark.parametrize("pack", [zipped, tarred, None])
def test_doccanos_members_give_one_document_for_each_text(tmp_path, pack, ids):
    texts = ["合肥下雨", "去兰州", "你好", "你好"]
    work = {
        "admin": [[], [[0, 3, "LOC"]], [], []],
        "lan": [[[0, 2, "LOC"]], [[1, 3, "LOC"]], [], []],
        "wei": [[], [[1, 3, "LOC"]], [], []],
    }
    files = {
        f"train/{member}.jsonl": json_lines(
            {"text": text, "label": label} | ({"id": i} if ids else {})
            for i, (text, label) in enumerate(zip(texts, labels, strict=True))
        )
        for member, labels in work.items()
    }
    fill(tmp_path, {"export": pack(files)} if pack else files)
    (source,) = find_splits([tmp_path / "export" if pack else tmp_path])["train"]
    expected = [RAIN, Document("去兰州", (Entity(1, 3, "LOC"),)), *[Document("你好", ())] * 2]
    assert (agreed(source), counts(source)) == (expected, {"disagreements": 1})


@pytest.mark.parametrize("container", ["lines", "pretty array"])
def test_doccanos_members_may_be_named_json(tmp_path, container):
    work = {"admin.json": [], "lan.JSON": [[0, 2, "LOC"]]}
    rows = {name: [{"id": 1, "text": "合肥下雨", "label": spans}] for name, spans in work.items()}
    fill(tmp_path, {f"train/{name}": CONTAINERS[container](rows[name]) for name in rows})
    assert list(map(agreed, find_splits([tmp_path])["train"])) == [[RAIN]]


def doccano_export(texts, work, **keys):
    """Every member's file has every text, with the keys that were imported beside it."""
    rows = [
        {"id": i, "text": text} | {k: v[i] for k, v in keys.items()} for i, text in enumerate(texts)
    ]
    return zipped(
        {
            f"{member}.jsonl": json_lines(
                row | {"label": own} for row, own in zip(rows, labels, strict=True)
            )
            for member, labels in work.items()
        }
    )


TEXTS = ["张三丰来了", "北京烤鸭很好吃"]
PRELABELS = [[[0, 2, "PER"]], [[0, 2, "LOC"]]]
CORRECTED = [[[0, 3, "PER"]], [[0, 4, "DISH"]]]


@pytest.mark.parametrize(
    ("keys", "in_doubt"),
    [({}, TEXTS), ({"offsets": ["utf-16"] * 2}, TEXTS), ({"prelabels": PRELABELS}, TEXTS[1:])],
)
def test_a_prelabel_that_may_be_untouched_is_in_doubt(refusal, keys, in_doubt):
    error = refusal(doccano_export(TEXTS, {"admin": PRELABELS, "lisi": [CORRECTED[0], []]}, **keys))
    assert [text for text in TEXTS if text in error.cause] == in_doubt
    assert "admin has '北京/LOC'; lisi has nothing" in error.cause
    assert "Share annotations" in error.hint


@pytest.mark.parametrize(
    ("work", "keys"),
    [
        ({"admin": PRELABELS, "wang": PRELABELS, "lisi": CORRECTED}, {"prelabels": PRELABELS}),
        ({"admin": CORRECTED, "lisi": [[], []]}, {"offsets": ["utf-16"] * 2}),
        ({"admin": PRELABELS, "wang": CORRECTED, "lisi": CORRECTED}, {}),
        ({"admin": [CORRECTED[0], []], "lisi": [[], CORRECTED[1]]}, {}),
    ],
)
def test_a_person_outvotes_an_untouched_prelabel(save, work, keys):
    found = agreed(save(doccano_export(TEXTS, work, **keys)))
    assert list(map(mentions, found)) == [[("张三丰", "PER")], [("北京烤鸭", "DISH")]]


def test_a_tie_between_members_is_refused(refusal):
    assert "in 2 of" in refusal(doccano_export(TEXTS, {"lan": PRELABELS, "wei": CORRECTED})).cause


def test_only_prodigys_accepted_tasks_are_gold(save):
    task = {"text": "客车开往西宁", "spans": [{"start": 0, "end": 2, "label": "LOC"}]}
    tasks = [task | {"answer": answer} for answer in ("reject", "ignore")]
    accepted = {
        "text": "合肥下雨",
        "spans": [{"start": 0, "end": 2, "label": "LOC"}],
        "answer": "accept",
    }
    path = save(json_lines([*tasks, accepted, {"text": "你好", "answer": "accept"}]))
    assert built(path)[0] == [RAIN, Document("你好", ())]
    assert counts(path) == {"rejected_tasks": 2}
    assert [document.entities for document in read_corpus(path)][:2] == [None, None]


def task(data, *regions):
    result = [{"to_name": to_name, "value": value} for to_name, value in regions]
    return json.dumps([{"id": 41, "data": data, "annotations": [{"result": result}]}])


@pytest.mark.parametrize(
    "path", ["/data/upload/3/ab12-note.txt", "upload/3/a.txt", "s3://notes/a.txt"]
)
def test_label_studios_path_is_not_a_text(refusal, path):
    content = task({"text": path}, ("text", {"start": 3, "end": 5, "labels": ["LOC"]}))
    assert "holds the path" in refusal(content).cause


@pytest.mark.parametrize("to_name", ["title", "t1"])
def test_label_studios_span_is_put_on_its_own_text(save, refusal, to_name):
    data = {"title": "合肥下雨", "text": "今天合肥很冷"}
    assert agreed(save(task(data, (to_name, REGION)))) == [RAIN]
    both = task(data, (to_name, REGION), ("text", {**REGION, "start": 2, "end": 4}))
    assert "text_column" in refusal(both).options
    assert agreed(path := save(both), text_column="title") == [RAIN]
    assert counts(path, text_column="title") == {"other_labels": 1}


def test_a_task_with_no_spans_is_read_on_the_text_that_the_others_mark(save, refusal):
    data = {"title": "合肥下雨", "text": "合肥很冷"}
    on_title, unmarked = task(data, ("title", REGION)), task({**data, "title": "你好"})
    assert agreed(save(on_title + unmarked)) == [RAIN, Document("你好", ())]
    assert "text_column" in refusal(on_title + task(data, ("text", REGION))).options


def test_label_studio_copies_a_spans_text_from_the_screen(save):
    region = {"start": 2, "end": 15, "text": "Blue River公司", "labels": ["ORG"]}
    path = save(task({"text": "他在Blue  River公司上班"}, ("text", region)))
    assert (agreed(path)[0].entities, counts(path)) == ((Entity(2, 15, "ORG"),), {})


@pytest.mark.parametrize(("own", "id"), [({"id": "A-7"}, "A-7"), ({}, 41)])
def test_the_users_id_comes_before_label_studios(save, own, id):
    assert next(read_corpus(save(task({"text": "合肥下雨", **own}, ("text", REGION))))).id == id


def test_documents_in_a_file_each_are_not_joined(save):
    record = json_lines([{"text": "合肥下雨", "label": [[0, 2, "LOC"]]}])
    assert agreed(save(zipped({"1.json": record, "2.json": record}))) == [RAIN, RAIN]


def test_shards_that_share_a_text_by_chance_are_not_joined(save):
    rows = [{"text": text, "label": []} for text in ("甲", "乙", "甲", "丙")]
    path = save(zipped({"a.jsonl": json_lines(rows[:2]), "b.jsonl": json_lines(rows[2:])}))
    assert [document.text for document in agreed(path)] == ["甲", "乙", "甲", "丙"]


def test_a_fault_in_a_members_file_is_located(refusal):
    rows = [{"id": 1, "text": "合肥", "label": []}, {"id": 2, "text": "好", "label": []}]
    bad = [rows[0], {**rows[1], "label": [[0, 9, "X"]]}]
    error = refusal(zipped({"a.jsonl": json_lines(rows), "b.jsonl": json_lines(bad)}))
    assert (error.file[-7:], error.line) == ("b.jsonl", 2)


@pytest.mark.parametrize("container", ["lines", "pretty array"])
def test_json_min_has_a_row_for_each_annotation_or_for_none(save, container):
    rows = [
        {"id": 1, "text": "未标", "annotator": None, "annotation_id": None},
        {"id": 2, "text": "合肥下雨", "annotation_id": 8, "label": [REGION]},
        {"id": 2, "text": "合肥下雨", "annotation_id": 7, "label": [{**REGION, "labels": ["X"]}]},
        {"id": 3, "text": "合肥下雨", "annotation_id": 9},
    ]
    path = save(CONTAINERS[container](rows))
    assert built(path)[0] == built(path, 1)[0] == [RAIN, Document("合肥下雨", ())]
    assert counts(path) == {"unannotated_tasks": 1, "other_annotations": 1}
    assert next(read_corpus(path)) == Document("未标", None, 1)


@pytest.mark.parametrize(
    "content",
    [
        "货车今早从兰州出发，傍晚到达。 -X- _ B-LOC\n\n今天下雨。 -X- _ O\n\n",
        "-DOCSTART- -X- O\n去兰州 -X- _ B-LOC\n\n",
    ],
)
def test_label_studios_conll_export_is_refused(save, refusal, content):
    assert "JSON" in refusal(content).hint
    assert agreed(save("-DOCSTART- -X- O\n合肥 -X- _ B-LOC\n下雨 -X- _ O\n\n")) == [RAIN]


NAMES = {"names": ["PER", "LOC"], "_type": "ClassLabel"}
TAGS = {"feature": {"names": ["O", "B-LOC"], "_type": "ClassLabel"}, "_type": "List"}


@pytest.mark.parametrize(
    ("column", "value", "feature"),
    [
        ("entities", [{"start": 0, "end": 2, "label": 1}], [{"label": NAMES}]),
        ("marked", [{"start": 0, "end": 2, "type": 1}], {"feature": {"type": NAMES}}),
        ("spans", {"start": [0], "end": [2], "label": [1]}, {"feature": {"label": NAMES}}),
        ("spans", {"start": [0], "end": [2], "label": [1]}, {"label": {"feature": NAMES}}),
    ],
)
def test_a_class_label_inside_a_span(save, column, value, feature):
    assert agreed(
        save(parquet({"text": ["合肥下雨"], column: [value]}, features={column: feature}))
    ) == [RAIN]


def test_a_class_label_in_a_column_of_another_name(save):
    columns = {"tokens": [["合肥", "下雨"], ["好"]], "pos": [[0, 1], [0]], "fine": [[1, 0], [0]]}
    path = save(parquet(columns, features={"pos": {"feature": NAMES}, "fine": TAGS}))
    assert agreed(path) == [RAIN, Document("好", ())]


@pytest.mark.parametrize(
    ("content", "named"),
    [
        (
            json.dumps({"content": "合肥", "outputs": {"annotation": {"T": ["", {"start": 0}]}}}),
            "outputs",
        ),
        (json.dumps({"text": "合肥", "entities": "合肥/LOC"}), "entities"),
        ("[PRODUCT 蓝河手机]很好\n今天下雨\n", "format='inline'"),
        (json.dumps({"text": "合肥", "slots": {"city": "合肥"}}), "slots"),
        (json.dumps({"text": "合肥", "answer": '[{"entity": "合肥"}]'}), "answer"),
        ('("合肥下雨", {"entities": [(0, 2, "LOC")]}),\n', "(0, 2,"),
        ("[('合', 'B-LOC'), ('肥', 'I-LOC')]\n", "B-LOC"),
        ("今天下雨\n" * 9 + "去<LOC>兰州</LOC>\n", "format='inline'"),
        ("明\n天\n去\n厦\n门\n", "format='columns'"),
    ],
)
def test_what_is_passed_over_is_named(save, caplog, content, named):
    path = save(content)
    assert all(document.entities is None for document in read_corpus(path))
    assert named in caplog.text
    assert named in "".join(built(path)[1].warnings())


@pytest.mark.parametrize("in_parquet", [False, True])
def test_uie_has_a_row_for_each_label_in_any_order(save, in_parquet):
    def row(text, prompt, *spans):
        results = [{"text": text[a:b], "start": a, "end": b} for a, b in spans]
        return {"content": text, "result_list": results, "prompt": prompt}

    rows = [
        row("林岚从兰州到西宁", "地名", (3, 5), (6, 8)),
        row("你好", "地名"),
        row("林岚从兰州到西宁", "林岚的去向", (6, 8)),
        row("林岚从兰州到西宁", "人名", (0, 2)),
    ]
    path = save(json_lines(rows))
    if in_parquet:
        pq.write_table(pa.Table.from_pylist(rows), path)
    found = [[("林岚", "人名"), ("兰州", "地名"), ("西宁", "地名")], []]
    assert (list(map(mentions, agreed(path))), counts(path)) == (found, {"other_labels": 1})


@pytest.mark.parametrize(
    "entities",
    [
        [{"entity": "兰州", "type": "LOC"}, {"entity": "西宁", "type": "LOC"}],
        [{"name": name, "label": "LOC", "score": 0.9} for name in ("兰州", "兰州", "西宁")],
        [["兰州", "LOC"], ["西宁", "LOC"]],
        {"LOC": ["兰州", "西宁"], "PER": []},
        {"兰州": "LOC", "西宁": "LOC"},
    ],
)
def test_mentions_with_no_offsets(save, entities):
    path = save(json_lines([{"text": "从兰州回兰州", "entities": entities}]))
    assert agreed(path)[0].entities == (Entity(1, 3, "LOC"), Entity(4, 6, "LOC"))
    assert counts(path) == {"missing_mentions": 1}


def test_a_mention_is_not_marked_inside_another(save):
    listed = [["锦绣北苑", "POI"], ["6", "HOUSE"], ["6", "UNIT"], ["601", "ROOM"]]
    records = [{"text": "锦绣北苑6-6-601", "entities": listed}]
    records += [{"text": "兰州大学在兰州", "entities": {"LOC": ["兰州"], "ORG": ["兰州大学"]}}]
    found = [[(e.start, e.end) for e in d.entities] for d in agreed(save(json_lines(records)))]
    assert found == [[(0, 4), (4, 5), (6, 7), (8, 11)], [(0, 4), (5, 7)]]


def test_a_language_models_wrong_offsets_give_way_to_the_spans_text(save):
    spans = [
        ("王安", "PER", 3, 9),
        ("兰州大学", "ORG", 0, 0),
        ("兰州", "LOC", 40, 42),
        ("西宁", "LOC", 0, 2),
    ]
    entities = [dict(zip(("text", "label", "start", "end"), span, strict=True)) for span in spans]
    path = save(json_lines([{"text": "兰州人王安从兰州大学回兰州", "entities": entities}] * 3))
    expected = (Entity(3, 5, "PER"), Entity(6, 10, "ORG"), Entity(11, 13, "LOC"))
    assert [document.entities for document in agreed(path)] == [expected] * 3
    assert counts(path) == {"moved_spans": 9, "mismatched_spans": 3}


def test_offsets_under_an_unknown_key_are_not_passed_over(refusal):
    record = {"text": "兰州兰州", "entities": [{"entity": "兰州", "type": "LOC", "at": [0, 2]}]}
    assert "neither a span nor a tag" in refusal(json_lines([record])).cause


def inclusive(mention):
    span = {"start_idx": 1, "end_idx": 4, "type": "product", "entity": mention}
    return {"text": "买X-1型吧", "entities": [span]}


def cluener(mention):
    return {"text": "买X-1型", "label": {"product": {mention: [[1, 4]]}}}


@pytest.mark.parametrize("shape", [cluener, inclusive])
def test_a_few_spans_may_differ_from_their_own_text(save, refusal, shape):
    path = save(json_lines([shape("X1型")] + [shape("X-1型")] * 200))
    assert {document.entities for document in agreed(path)} == {(Entity(1, 5, "product"),)}
    assert counts(path)["mismatched_spans"] == 1
    many = json_lines([shape("X-1型")] * 200 + [shape("X1型")] * 30)
    assert refusal(many).line == 201
    with pytest.raises(LatticeError, match="differ so: 30"):
        list(read_corpus(save(many)))


def test_a_table_counts_offsets_as_it_is_told(save):
    path = save("text,start,end,label\n😀今天合肥下雨了,4,6,LOC\n")
    assert mentions(agreed(path, offsets="utf-16")[0]) == [("合肥", "LOC")]
    with pytest.raises(LatticeError, match="offsets="):
        built(path)


def test_a_build_takes_the_option_and_judges_the_whole_corpus(save, tmp_path):
    options = {"gaz": save("合肥\n", "words"), "output": tmp_path / "data", "jobs": 1}
    path = save(json_lines([EMOJI]))
    (document,) = build(path, offsets="utf-16", **options).documents("train")
    assert mentions(document) == [("合肥", "LOC")]
    with pytest.raises(LatticeError, match="differ so: 1"):
        build(save(json_lines([cluener("X1型")])), **options)


@pytest.mark.parametrize("command", ["build", "inspect", "evaluate"])
def test_every_command_passes_the_option_on(save, tmp_path, fixtures, command):
    path = save(json_lines([EMOJI]))
    words = save("合肥\n", "words")
    model = fixtures.parent / "tests/stored/v1/flat"
    given = {"build": ["--gaz", words, "-o", tmp_path / "data"], "inspect": ["--gaz", words]}
    arguments = [command, *map(str, given.get(command, [model])), str(path)]
    assert "--offsets utf-16" in CliRunner().invoke(cli, arguments).output
    result = CliRunner().invoke(cli, [*arguments, "--offsets", "utf-16"])
    assert (result.exit_code, "--offsets" in result.output) == (0, False)


@pytest.mark.parametrize(
    "entity",
    [
        {"实体": "合肥", "类型": "LOC"},
        {"entity_text": "合肥", "entity_label": "LOC"},
        {"text": "合肥", "entity": "LOC"},
        {"entity": "合肥", "type": "LOC", "start": None, "end": None},
        {"word": "合肥", "entity_group": "LOC", "start": 0, "end": 2, "score": 0.9},
        {"value": "合肥市", "entity": "LOC", "start": 0, "end": 2},
    ],
)
def test_other_names_for_a_mention_and_its_label(save, entity):
    assert agreed(save(json_lines([{"text": "合肥下雨", "entities": [entity]}]))) == [RAIN]


@pytest.mark.parametrize("container", CONTAINERS)
def test_json_in_code_fences(save, container):
    records = [{"text": "合肥下雨", "entities": [{"entity": "合肥", "type": "LOC"}]}]
    fenced = f"```json\n{CONTAINERS[container](records).strip()}\n```\n"
    assert agreed(save(fenced * 2)) == [RAIN, RAIN]


def test_a_span_with_white_space_at_an_edge_is_reported(save):
    path = save(json_lines([{"text": " 合肥下雨", "label": [[0, 2, "LOC"]]}]))
    assert (mentions(agreed(path)[0]), counts(path)) == ([(" 合", "LOC")], {"padded_spans": 1})


def test_one_span_past_the_end_among_many_that_fit_is_skipped(save):
    sound = {"text": "合肥下雨", "label": {"LOC": {"合肥": [[0, 1]]}}}
    path = save(json_lines([sound] * 40 + [{"text": "买X1", "label": {"P": {"X-1": [[1, 3]]}}}]))
    assert agreed(path) == [RAIN] * 40 + [Document("买X1", ())]
    assert counts(path) == {"mismatched_spans": 1}


@pytest.mark.parametrize(
    "others",
    [
        {"start": 0, "end": 2, "label": "LOC"},
        {"entity": "合肥", "type": "LOC"},
        {"y": [1, 2, 0, 0]},
    ],
)
def test_labels_that_are_not_read_are_named_in_json_and_parquet(save, others):
    records = [{"text": "合肥下雨", **others}]
    pq.write_table(pa.Table.from_pylist(records), table := save("", "table"))
    for path in (save(json_lines(records)), table):
        [example] = built(path)[1].notes["unread_labels"].examples
        assert example.found == ", ".join(others)


def test_a_number_for_a_label_is_refused_in_json_and_parquet(save):
    records = [{"text": "合肥下雨", "entities": [{"start": 0, "end": 2, "label": 1}]}]
    pq.write_table(pa.Table.from_pylist(records), table := save("", "table"))
    for path in (save(json_lines(records)), table, save("text,start,end,label\n合肥,0,2,1\n", "t")):
        with pytest.raises(LatticeError, match=r"(?s)line \d: .* the number 1.*ClassLabel"):
            built(path)
    named = save(json_lines([{"text": "合肥", "label": [[0, 2, "1"]]}]))
    assert (mentions(agreed(named)[0]), counts(named)) == ([("合肥", "1")], {})


def test_a_records_own_fields_are_not_taken_for_labels(save):
    record = {"text": "合肥下雨", "name": "张三", "type": "news"}
    assert counts(save(json_lines([record]))) == {}
    path = save(parquet({"text": ["合肥下雨"], "annotation_id": ["x"]}))
    assert (agreed(path), counts(path)) == ([Document("合肥下雨")], {})


@pytest.mark.parametrize("key", ["name", "entity_text", "实体"])
def test_a_span_is_placed_by_its_text_under_any_key(save, key):
    def record(name, start):
        span = {key: name, "start": start, "end": start + 2, "type": "LOC"}
        return save(json_lines([{"text": "合肥下雨", "entities": [span]}]))

    assert (agreed(path := record("合肥", 2)), counts(path)) == ([RAIN], {"moved_spans": 1})
    assert (agreed(path := record("合肥市", 0)), counts(path)) == ([RAIN], {})  # a normal form
