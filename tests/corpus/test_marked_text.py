"""brat, CHIP 2020, chunks and inline marks: the formats whose labels stand in or beside prose."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lattice import Document, Entity
from lattice.corpus.discovery.splits import find_splits
from tests.corpus.forms import PLAIN, agreed, built, corpora, counts, mentions
from tests.corpus.packing import fill, tarred, zipped

LEAVING = Document("从兰州出发", (Entity(1, 3, "LOC"),))
MARKS = [
    "{{{{{label}:{text}}}}}",
    "[@{text}#{label}*]",
    "<{label}>{text}</{label}>",
    "{{{text}|{label}}}",
    "[{label}:{text}]",
    "【{text}/{label}】",
    "[{text}]({label})",
]


def marked(document, form):
    text = document.text
    for e in reversed(document.entities):
        mark = form.format(label=e.label, text=text[e.start : e.end])
        text = text[: e.start] + mark + text[e.end :]
    return text + "\n"


@settings(max_examples=30)
@given(corpora(PLAIN), st.sampled_from(MARKS))
def test_inline_round_trip(save, corpus, form):
    assert agreed(save("".join(marked(d, form) for d in corpus)), format="inline") == corpus


@pytest.mark.parametrize(
    "content",
    [
        *(marked(LEAVING, form) for form in MARKS),
        '从<ENAMEX TYPE="LOC">兰州</ENAMEX>出发 ',
        "从兰州出发|||1    2    LOC|||\n",
        "从兰州出发|||1\t2\tLOC\r\n\r\n",
        "从/o 兰州/LOC 出发/o \n",
        "从/p 兰州/LOC 出发/v\n",
        "从/p [兰/n 州/n]/LOC 出发/vi\n",
        "从[LOC 兰州]出发\n",
        "从[[兰州|LOC]]出发\n",
        "从{{兰州|LOC}}出发\n",
        "从{{LOC：兰州}}出发\n",
        "```xml\n从<LOC>兰州</LOC>出发\n```\n",
        "```\n从 O\n兰 B-LOC\n州 I-LOC\n出发 O\n```\n",
        "从/O 兰/B-LOC 州/I-LOC 出发/O\n",
    ],
)
def test_each_form_is_recognised(save, content):
    assert agreed(save(content)) == [LEAVING]


@pytest.mark.parametrize(
    ("content", "text", "found"),
    [
        (
            "<ORG><LOC>兰州</LOC>车站</ORG><br>",
            "兰州车站<br>",
            [("兰州车站", "ORG"), ("兰州", "LOC")],
        ),
        ("[@[@兰州#LOC*]车站#ORG*]", "兰州车站", [("兰州车站", "ORG"), ("兰州", "LOC")]),
        ("{王安|PER}为{太守|OFI}", "王安为太守", [("王安", "PER"), ("太守", "OFI")]),
        (
            "[哈哈][ORG [LOC 兰州][新]站]",
            "[哈哈]兰州[新]站",
            [("兰州[新]站", "ORG"), ("兰州", "LOC")],
        ),
        ("记者{{name: 林岚}}", "记者 林岚", [("林岚", "name")]),
        ("从/o 兰州/ns 出发/o", "从兰州出发", [("兰州", "ns")]),
        ("[兰州/ns  车站/n]nt  开门/v", "兰州车站开门", [("兰州车站", "nt"), ("兰州", "ns")]),
        ("19980101-01-001-001/m  [/w  林岚/nr  ]/w  1/2/m", "[林岚]1/2", [("林岚", "nr")]),
        ("去/o New York/ns 和/o 兰州/ns", "去New York和兰州", [("New York", "ns"), ("兰州", "ns")]),
        ("a||||0 0 x|||", "a|", [("a", "x")]),
    ],
)
def test_what_is_text_and_what_is_a_name(save, content, text, found):
    (document,) = agreed(save(content))
    assert (document.text, mentions(document)) == (text, found)


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        ("从兰州出发|||1 2 LOC|||3 2 LOC|||", "empty_spans"),
        ("从{{LOC:兰州}}出{{LOC:}}发", "empty_spans"),
        ("从<LOC>兰州</LOC>出发\n<LOC>西宁", "unpaired_marks"),
    ],
)
def test_what_is_skipped_is_counted(save, content, kind):
    assert (agreed(save(content))[0], counts(save(content))) == (LEAVING, {kind: 1})


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("兰州|||0 1 loc|||\n西宁|||0 loc|||\n", "not a start, an end and a label"),
        ("兰州|||0 1 loc|||\n西宁|||0 2 loc|||\n", "outside its text"),
        ("从/o 兰州/ns 出发/o\n到/o 西宁\n", "has no tag"),
        ("从/p 兰州/ns\n西宁/ns 站/n]nt\n", "closes no compound"),
    ],
)
def test_a_damaged_line_is_named(refusal, content, cause):
    error = refusal(content)
    assert (error.line, cause in error.cause) == (2, True)


ANNOTATIONS = (
    "T1\tLOC 1 3\t兰州\nR1\tFrom Arg1:T1 Arg2:T2\n#1\tAnnotatorNotes T1\t省会\n"
    "T2\tX 0 1;3 4\t从 出\nT3\tLOC 3 5\t西宁\n"
)
BRAT = {"a.txt": "从兰州出发", "a.ann": ANNOTATIONS, "b.txt": "你好\n再见", "b.ann": ""}


@pytest.mark.parametrize("pack", [zipped, tarred, None])
def test_brat(tmp_path, pack):
    files = {**BRAT, "annotation.conf": "[entities]\nLOC\n"}
    fill(tmp_path, {"all": pack(files)} if pack else files)
    source = tmp_path / "all" if pack else tmp_path
    assert agreed(source) == [LEAVING, Document("你好\n再见", ())]
    found = built(source)[1].notes
    places = {
        kind: (f.count, f.examples[0].file[-5:], f.examples[0].line) for kind, f in found.items()
    }
    assert places == {"discontinuous_spans": (1, "a.ann", 4), "missing_mentions": (1, "a.ann", 5)}


def test_either_file_of_a_brat_pair_stands_for_both(tmp_path):
    fill(tmp_path / "train", BRAT)
    text, annotations = tmp_path / "train/a.txt", tmp_path / "train/a.ann"
    assert agreed(text) == agreed(annotations) == [LEAVING]
    assert find_splits([annotations, text]) == {"train": [text]}
    assert [path.name for path in find_splits([tmp_path])["train"]] == ["a.txt", "b.txt"]


@pytest.mark.parametrize(
    ("text", "start"),
    [("好\r\n去兰州", 4), ("好\r\n去兰州", 3), ("😀去兰州", 3), ("\ufeff去兰州", 2)],
)
def test_brat_offsets_follow_the_spans_own_text(tmp_path, text, start):
    fill(tmp_path, {"a.txt": text, "a.ann": f"T1\tLOC {start} {start + 2}\t兰州\r\n"})
    assert mentions(agreed(tmp_path)[0]) == [("兰州", "LOC")]


@pytest.mark.parametrize(
    "row",
    ["T1\tORG 1 7\t兰州\n\nA大\n", "T1\tORG 1 3;5 7\t兰州 A大\n", "T1\tORG 1 7\t兰州  A大\n"],
)
def test_a_brat_entity_may_run_over_a_line(tmp_path, row):
    fill(tmp_path, {"a.txt": "在兰州\n\nA大见王安", "a.ann": f"{row}T2\tPER 8 10\t王安\n"})
    assert mentions(agreed(tmp_path)[0]) == [("兰州\n\nA大", "ORG"), ("王安", "PER")]
    assert counts(tmp_path) == {}


def test_a_brat_text_that_was_edited_keeps_its_entities(tmp_path):
    fill(tmp_path, {"a.txt": "标题\n从兰州出发，再回到兰州", "a.ann": "T1\tLOC 1 3\t兰州\n"})
    assert agreed(tmp_path)[0].entities == (Entity(4, 6, "LOC"),)
    assert counts(tmp_path) == {"moved_spans": 1}


@pytest.mark.parametrize("names", [("a.TXT", "a.ann"), ("a.txt", "a.ANN")])
def test_brat_with_extensions_in_upper_case(tmp_path, save, names):
    files = dict(zip(names, ("从兰州出发", ANNOTATIONS), strict=True))
    assert agreed(fill(tmp_path, files)) == agreed(save(zipped(files))) == [LEAVING]


@pytest.mark.parametrize("form", ["{{{0}|{1}}}", "{{{1}|{0}}}", "【{0}/{1}】", "[{1} {0}]"])
def test_marks_throughout_a_file_may_have_any_labels(save, form):
    rows = [[("李白", "人物"), ("长安", "地点")], [("杜甫", "人物"), ("成都", "地点")]]
    content = "".join("至".join(form.format(*mark) for mark in row) + "\n" for row in rows)
    assert list(map(mentions, agreed(save(content)))) == rows


def test_chunks_with_chinese_labels(save):
    assert mentions(agreed(save("从/O 兰州/地名 出发/O\n"))[0]) == [("兰州", "地名")]
    assert agreed(save("男/女 是/否 输入/输出\n")) == [Document("男/女 是/否 输入/输出")]


@pytest.mark.parametrize(
    "line",
    [
        "去兰州\t[[1, 3, 'LOC']]",
        '去兰州\t{"LOC": ["兰州"]}',
        '结果如下：{"text": "去兰州", "entities": []}',
        "去_VV 兰州_NR",
        "去 <START:loc> 兰州 <END>",
        "去（LOC：兰州）",
        "去[兰州,LOC]",
    ],
)
def test_marks_that_are_not_read_are_reported(save, line):
    assert (agreed(path := save(line)), counts(path)) == ([Document(line)], {"unread_labels": 1})


def test_marks_in_the_texts_of_json_are_reported(save):
    assert counts(save('{"text": "去[LOC 兰州]"}\n' * 2)) == {"unread_labels": 1}
