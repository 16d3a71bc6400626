"""Plain text, from files and from pipes."""

import os
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lattice import Document, read_corpus
from tests.corpus.forms import AWKWARD, CORPUS, as_columns, built, counts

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
    assert "--format columns" in caplog.text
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
