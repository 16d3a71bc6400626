import json

import pytest


@pytest.fixture
def word_list(tmp_path):
    def write(*words, name="words.txt"):
        (tmp_path / name).write_text("".join(f"{word}\n" for word in words), "utf-8")
        return tmp_path / name

    return write


@pytest.fixture
def corpus_file(tmp_path):
    """Write documents as doccano's JSON lines, which can hold any text and any spans."""

    def write(name, *documents):
        records = [
            {"text": d.text}
            | (
                {}
                if d.entities is None
                else {"label": [[e.start, e.end, e.label] for e in d.entities]}
            )
            for d in documents
        ]
        (tmp_path / name).write_text("".join(f"{json.dumps(r)}\n" for r in records), "utf-8")
        return tmp_path / name

    return write
