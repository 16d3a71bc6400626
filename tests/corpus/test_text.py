"""Plain text, from files and from pipes."""

import os
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lattice import Document, LatticeError, read_corpus
from lattice.corpus.discovery.splits import find_splits
from tests.corpus.forms import AWKWARD, CORPUS, as_columns, as_uer, built, counts
from tests.corpus.packing import fill

LOOKS_LIKE_MORE = [
    "北京 B",
    "血型 O",
    "维生素 B\n方案 B",
    "{大括号}开头",
    '{"a": 1} 是一个对象',
    '{"a": 1}',
    "[哈哈]今天真好",
    "[1, 2]",
    "text",
    "---",
    "PAR1 是标记",
    "请发 E-mail\n今天下雨\n明天天晴",
    "每次5毫克/kg 每日3次/d\n见 https://例子.cn/a",
    "<b>合肥</b>下雨\n{{名字}}你好",
    "维生素B-12 和 U-23 男足\n歼-20 对 B-2 轰炸机",
    "[INFO 服务启动]完成\n[WARN 磁盘已满]请处理",
    "【新华社/AFP】合肥下雨\n见[注:第三章]和{甲|乙}",
    "合肥下雨【来源:晚报】【编辑:王安】\n芜湖天晴【来源:日报】【编辑:林岚】",
    "北 京 下 雨\n合 肥 天 晴\n芜 湖 多 云",
]


def texts(path, **options):
    documents = list(read_corpus(path, **options))
    assert all(document.entities is None for document in documents)
    return [document.text for document in documents]


@given(st.lists(st.text(AWKWARD + "\x0b\x0c\x1c")), st.sampled_from(["\n", "\r\n"]))
def test_only_lf_and_crlf_end_a_line(save, lines, end):
    assert texts(save("".join(line + end for line in lines)), format="text") == lines


@pytest.mark.parametrize("content", LOOKS_LIKE_MORE)
def test_prose_is_one_document_a_line(save, pipe, content):
    assert texts(save(content)) == texts(pipe(content)) == content.split("\n")


def test_empty_lines_are_kept_for_predict_and_skipped_by_a_build(save, pipe):
    content = "\n合\r肥 \n \n芜湖\n"
    assert texts(save(content)) == texts(pipe(content)) == ["", "合\r肥 ", " ", "芜湖"]
    assert built(save(content))[0] == [Document("合\r肥 "), Document("芜湖")]
    assert counts(save(content)) == {"empty_records": 2}
    assert texts(save("")) == texts(pipe("")) == built(save(""))[0] == []


def test_columns_on_a_pipe_need_the_option(pipe, caplog):
    content = as_columns(CORPUS)
    assert texts(pipe(content)) == content.splitlines()
    assert "format='columns'" in caplog.text
    assert list(read_corpus(pipe(content), format="columns")) == CORPUS
    assert built(pipe(content))[0] == CORPUS


@pytest.mark.parametrize(
    "exchanges",
    [
        [("a", Document("a")), ("", Document("")), ("合肥", Document("合肥"))],
        [('{"id": 7, "text": "合肥"}', Document("合肥", id=7)), ("", Document(""))],
    ],
)
def test_a_pipe_is_answered_line_by_line(monkeypatch, exchanges):
    reader, writer = os.pipe()
    os.set_blocking(reader, False)  # reading ahead then ends the input, where it would hang
    with os.fdopen(reader) as stdin, os.fdopen(writer, "wb", buffering=0) as sender:
        monkeypatch.setattr(sys, "stdin", stdin)
        documents = read_corpus("-")
        for line, expected in exchanges:
            sender.write(f"{line}\n".encode())
            assert next(documents) == expected


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("T1\tPER 0 2\t林岚\n", "given by offsets"),
        ("林岚\t0\t1\t人物\n", "given by offsets"),
        ("合 肥 好 ||| B-LOC I-LOC O\n", "not in a column"),
        ("合肥很好\nB-LOC I-LOC O O\n", "not in a column"),
        ("B-LOC I-LOC O\nO O\n", "not in a column"),
        ("合B-LOC\n肥I-LOC\n好O\n", "not in a column"),
        ("合/B-LOC\n肥/I-LOC\n", "not in a column"),
        ("合 B-LOC\n肥\n好\n", "not in a column"),
        ("a/b 0 0 林岚 NR (NP* - - - - (PERSON) -\n", "CoNLL-2012"),
        ("version https://git-lfs.github.com/spec/v1\nsize 12\n", "Git LFS"),
        ("<!DOCTYPE html>\n<html>\n", "web page"),
    ],
)
def test_other_forms_are_not_taken_for_text(save, refusal, content, cause):
    assert cause in refusal(content).cause
    assert texts(save(content), format="text") == content.splitlines()


def test_unread_labels_are_left_out_only_beside_others(tmp_path):
    fill(tmp_path, {"train.txt": "林岚在合肥。", "train.raw": "林岚\t0\t1\t人物\n"})
    for read in (built, lambda folder: find_splits([folder])):
        with pytest.raises(LatticeError, match=r"train\.raw: its labels"):
            read(tmp_path)
    fill(tmp_path, {"train.bio": as_columns(CORPUS)})
    assert built(tmp_path)[0] == CORPUS
    assert find_splits([tmp_path]) == {"train": [tmp_path / "train.bio"]}


@pytest.mark.parametrize("end", ["", "\r", "\n"])
def test_bare_returns_end_lines_where_nothing_else_does(save, end):
    assert texts(save("合肥\r芜湖\r安庆" + end)) == ["合肥", "芜湖", "安庆"]


@pytest.mark.parametrize("content", [as_columns(CORPUS), as_uer(CORPUS)])
@pytest.mark.parametrize("encoding", ["utf-8", "gbk", "utf-16"])
def test_a_labelled_file_with_bare_returns(save, content, encoding):
    path = save((content * 700).replace("\n", "\r").encode(encoding))
    assert built(path)[0] == CORPUS * 700
