"""CSV, TSV and Excel files as corpora."""

import json
import logging

import pytest
import xlsxwriter

import lattice
from lattice import Document, Entity, LatticeError, read_corpus
from lattice.corpus.options import ReadOptions
from lattice.corpus.slices import slices
from tests.corpus.sheets import save_table

ORDERS = [["工号", "内容"], ["007", "第一行\n第二行"], ["008", ""], ["009", '他说"好",走了']]
TEXTS = [cells[1] for cells in ORDERS[1:]]
TRUCK, TRAIN = "货车从兰州出发", "从西宁到兰州"
SPANS = [(TRUCK, [(3, 5, "LOC")]), (TRAIN, [(1, 3, "LOC"), (4, 6, "LOC")]), ("下雨", [])]


@pytest.fixture
def write(tmp_path):
    return lambda name, *tables, **options: save_table(tmp_path / name, *tables, **options)


@pytest.fixture(params=["a.csv", "a.tsv", "a.txt", "a.xlsx"])
def table(request, write):
    """Save rows in each kind of file."""
    return lambda rows: write(request.param, rows)


def texts(path, **options):
    documents = list(read_corpus(path, **options))
    assert all(document.entities is None for document in documents)
    return [document.text for document in documents]


def spans(path, **options):
    """The labelled documents, on which reading and building in tiny slices must agree."""
    read = [d for d in read_corpus(path, **options) if d.entities is not None and d.text]
    built = [d for each in slices(path, ReadOptions(**options), 40) for d in each.read()[0]]
    assert [Document(d.text, d.entities) for d in read] == built
    return [(d.text, [(e.start, e.end, e.label) for e in d.entities]) for d in built]


def format_of(path):
    return next(slices(path, ReadOptions())).read()[1].format


def test_text_with_tags(write):
    path = write(
        "a", 'id,text,tags\r\n0,去兰州,O B-LOC I-LOC\r\n1,"好\n去西宁",O O O B-LOC I-LOC\r\n'
    )
    assert list(read_corpus(path)) == [
        Document("去兰州", (Entity(1, 3, "LOC"),), "0"),
        Document("好\n去西宁", (Entity(3, 5, "LOC"),), "1"),
    ]


@pytest.mark.parametrize(
    "rows",
    [
        [["标注", "句子", "等级"], ["O,B-LOC,I-LOC", "去兰州", "B"]],
        [["", "tokens", "ner_tags"], [0, "['去', '兰州']", "['O', 'B-LOC']"]],
        [["tokens", "ner_tags"], ["['去' '兰'\n '州']", "['O' 'B-LOC' 'I-LOC']"]],
        [["训练集"], [], ["text_a", "label"], ["去 兰 州", "O B-LOC I-LOC"]],
        [["text", "span_start", "span_end", "span_label"], ["去兰州", 1, 3, "LOC"]],
        [["text", "start", "end", "entity"], ["去兰州", 1, 3, "LOC"]],
        [["text", "label", "note"], ["去兰州", "[(1, 3, 'LOC')]", "[待查"]],
        [["文本", "结果"], ["去兰州", '[{"start": 1, "end": 3, "type": "LOC"}]']],
        [["text", "entities", "label"], ["去兰州", '[[0, 1, "PER"]]', '[[1, 3, "LOC"]]']],
    ],
)
def test_labels_in_one_row(table, rows):
    assert spans(table(rows)) == [("去兰州", [(1, 3, "LOC")])]


def test_a_row_is_a_document_and_the_header_is_none(table):
    assert texts(table(ORDERS)) == TEXTS


def test_titles_and_empty_rows_and_columns_change_nothing(table):
    padded = [["", number, "", text, ""] for number, text in ORDERS]
    rows = [["三月工单"], [], ["导出时间", "2024-03-05"], *padded[:2], [], [""] * 5, *padded[2:]]
    assert texts(table(rows)) == TEXTS


@pytest.mark.parametrize(
    ("delimiter", "encoding"), [(";", "gbk"), ("\t", "utf-16"), ("|", "utf-8")]
)
def test_as_windows_saves_it(write, delimiter, encoding):
    assert texts(write("a.txt", ORDERS, delimiter=delimiter, encoding=encoding)) == TEXTS


def test_a_class_or_a_time_is_no_entity(table, caplog):
    rows = [
        ["text", "label", "start", "end", "tags", "meta"],
        [TRUCK, "E-commerce", 1200, 1300, '["物流", "新闻"]', '{"city": ["兰州"]}'],
        [TRAIN, "旅游", 1400, 1500, "[]", ""],
    ]
    assert texts(table(rows)) == [TRUCK, TRAIN]
    assert "not read as labels: 'start', 'end', 'tags'" in caplog.text


@pytest.mark.parametrize(
    ("rows", "name"),
    [
        ([["text", "ner_tags"], ["去兰州", "[0 1 2]"]], "ner_tags"),
        ([["text", "tags"], ["去兰州", "0 1 2"]], "tags"),
        ([["text", "entities"], ["去兰州", "兰州/LOC"]], "entities"),
        ([["text", "结果"], ["去兰州", "去<LOC>兰州</LOC>"]], "结果"),
        ([["text", "entity", "type"], ["去兰州", "兰州;西宁", "LOC"]], "entity"),
    ],
)
def test_labels_that_are_not_read_are_named(table, caplog, rows, name):
    assert texts(table(rows)) == ["去兰州"]
    assert f"not read as labels: '{name}'" in caplog.text


def test_uers_file_for_classification_is_text(table):
    assert texts(table([["label", "text_a"], [1, TRUCK], [0, TRAIN]])) == [TRUCK, TRAIN]


def test_latin_names_over_chinese_are_a_header(table):
    path = table([["question", "answer"], [TRUCK, TRAIN]])
    assert texts(path, text_column="2") == [TRAIN]
    with pytest.raises(LatticeError, match="cannot tell which column"):
        texts(path)


def test_one_mention_per_row(table):
    rows = [[TRUCK, "兰州", "LOC"], [TRAIN, "兰州", "LOC"], [TRAIN, "西宁", "LOC"], ["下雨"]]
    assert spans(table([["text", "entity", "type"], *rows])) == SPANS


def test_the_only_column_of_chinese_is_taken_and_named(table, caplog):
    caplog.set_level(logging.INFO, "lattice")
    assert texts(table([["流水", "故障现象"], [1, TRUCK], [2, TRAIN]])) == [TRUCK, TRAIN]
    assert "taken from '故障现象'" in caplog.text


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
def test_with_no_header_the_first_row_is_kept(write, name):
    assert texts(write(name, [["A01", TRUCK], ["A02", TRAIN]])) == [TRUCK, TRAIN]
    assert texts(write(name, [["下雨"], ["他说,好"], [TRUCK]])) == ["下雨", "他说,好", TRUCK]
    rows = [[1, TRUCK, "张三"], [2, TRAIN, "李四"]]
    assert texts(write(name, rows), text_column="2") == [TRUCK, TRAIN]


def test_other_columns_may_have_any_name(table):
    rows = [[2023, 2024, "您对本次服务满意吗？", "内容"], [1, 2, "满意", TRUCK]]
    assert texts(table(rows)) == [TRUCK]


def test_where_the_text_is_not_plain_the_user_chooses(table):
    for names in (["问题", "回答"], ["text", "content"]):
        path = table([["编号", *names], [1, TRUCK, TRAIN]])
        with pytest.raises(LatticeError, match=f"'{names[0]}', '{names[1]}'") as error:
            texts(path)
        assert "text_column" in error.value.options
        assert texts(path, text_column=names[1].upper()) == texts(path, text_column="3") == [TRAIN]
    with pytest.raises(LatticeError, match="no column is named '正文'"):
        texts(path, text_column="正文")


def test_in_a_single_column_commas_and_quotation_marks_are_text(write):
    path = write("a.csv", 'text\n好, 走了,\n"好"他说\n"甲,\n乙"\n')
    assert texts(path) == ["好, 走了,", '"好"他说', "甲,\n乙"]


@pytest.mark.parametrize("name", ["a.txt", "a.csv"])
@pytest.mark.parametrize(
    "lines",
    [
        ["今天下雨,他去了兰州", "明天晴,他回西宁"],
        ["你好,世界", "今天下雨,我们都不出门"],
        ["2024年,销量增长,利润下降", '"好",他说', "没有逗号"],
        ["今天下雨,", "内容,才是关键。", "没有逗号"],
    ],
)
def test_prose_with_commas_stays_plain_text(write, name, lines):
    assert texts(write(name, "\n".join(lines))) == lines


@pytest.mark.parametrize(
    ("content", "format"),
    [
        ("text,label\n兰,B-LOC\n州,I-LOC\n\n好,O\n", "columns"),
        ("word\ttag\n兰\tB-LOC\n州\tI-LOC\n", "columns"),
        ("text_a\tlabel\n兰 州\tB-LOC I-LOC\n", "uer"),
        ("text\tlabel\n兰 州\tB-LOC I-LOC\n", "uer"),
        ("兰 州\tB-LOC I-LOC\n", "uer"),
    ],
)
def test_columns_and_uer_stay_what_they_are(write, content, format):
    assert format_of(write("a.tsv", content)) == format


@pytest.mark.parametrize("header", [[], [["字", "标签"]], [["text", "label"]]])
def test_columns_that_were_saved_as_a_workbook(write, header):
    rows = [*header, ["兰", "B-LOC"], ["州", "I-LOC"], [], [3, "O"], ["号", "O"]]
    assert spans(write("a.xlsx", rows)) == [("兰州", [(0, 2, "LOC")]), ("3号", [])]


@pytest.mark.parametrize("header", [[], [["sentence", "word", "tag"]]])
def test_a_sentence_number_before_each_token(table, header):
    rows = [
        [71, "去", "O"],
        [71, "兰", "B-LOC"],
        [71, "州", "I-LOC"],
        [72, "到", "O"],
        [72, "家", "O"],
    ]
    assert spans(table(header + rows)) == [("去兰州", [(1, 3, "LOC")]), ("到家", [])]


@pytest.mark.parametrize(
    ("order", "headed"),
    [("tws", True), ("tws", False), ("tw", True), ("wts", True), ("wst", False), ("stw", True)],
)
def test_token_columns_in_another_order_are_refused(table, order, headed):
    columns = {
        "s": ["sentence_id", 1, 1, 1, 2, 2],
        "w": ["text", *"去兰州到家"],
        "t": ["tag", "O", "B-LOC", "I-LOC", "O", "O"],
    }
    rows = list(zip(*map(columns.get, order), strict=True))
    with pytest.raises(LatticeError, match=r"in this order|before their tokens"):
        list(read_corpus(table(rows if headed else rows[1:])))


def test_label_studios_csv_is_held_to_the_rules_of_its_json(table):
    header = ["annotation_id", "annotator", "label", "text", "title"]
    region = {"start": 0, "end": 2, "labels": ["LOC"]}
    with pytest.raises(LatticeError, match="line 2: the export holds the path"):
        spans(table([header, [1, 1, json.dumps([region]), "/data/upload/1/a.txt", ""]]))
    path = table([header, [1, 1, json.dumps([region | {"text": "兰州"}]), TRUCK, "兰州下雨"]])
    with pytest.raises(LatticeError, match="the spans are on the text in column 5"):
        spans(path)
    assert spans(path, text_column="title") == [("兰州下雨", [(0, 2, "LOC")])]


def test_rows_of_one_text_join(table):
    rows = [[TRAIN, 4, 6, "LOC"], [TRUCK, 3, 5, "LOC"], [TRAIN, 1, 3, "LOC"], ["下雨", "", "", ""]]
    expected = [SPANS[1], SPANS[0], SPANS[2]]
    assert spans(table([["text", "start", "end", "label"], *rows])) == expected


def test_a_merged_text_and_spans_that_their_mentions_vouch_for(table):
    header = ["实体", "实体类型", "开始位置", "结束位置", "文本"]
    rows = [["西宁", "LOC", "1.0", "2E+00", TRAIN], ["兰州", "LOC", 4, 5, ""]]
    assert spans(table([header, *rows])) == [SPANS[1]]


@pytest.mark.parametrize("printed", [json.dumps, repr])
def test_label_studios_csv(table, printed):
    def regions(text, *places):
        return printed(
            [{"start": a, "end": b, "text": text[a:b], "labels": ["LOC"]} for a, b in places]
        )

    rows = [
        ["annotation_id", "annotator", "entities", "id", "ner", "text"],
        [1, 1, '[[0, 2, "PER"]]', 1, regions(TRUCK, (3, 5)), TRUCK],
        [3, 2, "[]", 2, regions(TRAIN, (1, 3), (4, 6)), TRAIN],  # the newest is written first
        [2, 1, "[]", 2, regions(TRAIN, (0, 1)), TRAIN],
        ["", "", '[[0, 2, "PER"]]', 3, "", "还没有标注"],
        [4, 1, '[[0, 2, "PER"]]', 4, "", "下雨"],
    ]
    assert spans(table(rows)) == SPANS


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('id,text\n1,"甲\n乙"\n2,你好,世界\n', "line 4: the row has more cells"),
        ('id,text\n1,好\n2,"没有结束\n', "line 3: a cell opens a quotation mark"),
        ("id,text,tags\n1,兰州,B-LOC I-LOC\n2,去兰州,O B-LOC\n", "line 3: 3 tokens but 2 tags"),
        ('text,label\n好,[]\n兰州,"[[0, 2, ""LOC""]"\n', "line 3: the cell .* is neither JSON"),
        ("text,start,end,label\n兰州,0,2,LOC\n西宁,0,2,LOC\n兰州,0,x,LOC\n", "line 4: 'x' is not"),
    ],
)
def test_a_faulty_row_is_named(write, content, cause):
    with pytest.raises(LatticeError, match=cause):
        list(read_corpus(write("a.csv", content)))


def test_every_sheet_with_a_text_column_is_read(write, caplog):
    path = write("a.xlsx", [["请勿修改表头。"]], ORDERS, [["text"], [TRUCK]])
    assert texts(path) == [*TEXTS, TRUCK]
    assert "sheet Sheet1 is left out" in caplog.text


def test_sheets_named_as_splits_are_not_built_as_one(tmp_path, caplog):
    with xlsxwriter.Workbook(path := tmp_path / "a.xlsx") as book:
        for name in ("train", "测试集"):
            book.add_worksheet(name).write_column(0, 0, ["text", TRUCK])
    assert texts(path) == [TRUCK, TRUCK] and "cannot be kept apart" in caplog.text
    with pytest.raises(LatticeError, match="train and 测试集 cannot be kept apart"):
        list(slices(path, ReadOptions()))


def test_a_folder_of_tables_builds(write, tmp_path, fixtures):
    rows = [["句子", "答案", "start", "end", "label"], ["好", TRUCK, 3, 5, "LOC"]]
    write("train.csv", rows, encoding="gbk")
    write("dev.xlsx", rows, [["答案"], ["没有标注"]])
    (tmp_path / "train.doc").write_bytes(b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(600))
    gaz = fixtures / "vectors.vec"
    data = lattice.build(tmp_path, gaz=gaz, output=tmp_path / "data", text_column="答案")
    for split in ("train", "dev"):
        assert list(data.documents(split)) == [Document(TRUCK, (Entity(3, 5, "LOC"),))]
