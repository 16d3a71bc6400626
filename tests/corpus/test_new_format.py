"""A new format is one file and one row, as the page on architecture says."""

import re
import sys
from pathlib import Path

import pytest

from lattice import Document, Entity
from lattice.corpus import formats
from lattice.corpus.options import FORMATS
from tests.corpus.forms import agreed
from tests.corpus.packing import zipped

PAGE = Path(__file__).parents[2] / "docs" / "architecture.md"
ARROWS = re.search(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.S)[1]


@pytest.fixture
def arrows(tmp_path, monkeypatch):
    (tmp_path / "arrows.py").write_text(ARROWS, encoding="utf-8")
    monkeypatch.setattr(formats, "__path__", [*formats.__path__, str(tmp_path)])
    monkeypatch.setitem(FORMATS, "arrows", "arrows:Arrows")
    FORMATS["text"] = FORMATS.pop("text")  # it takes any file, so it stays last
    yield
    del sys.modules["lattice.corpus.formats.arrows"]


def test_it_gets_archives_encodings_slices_and_located_errors(arrows, save, refusal):
    content = "合肥下雨 => 0 2 LOC\n" * 2
    expected = [Document("合肥下雨", (Entity(0, 2, "LOC"),))] * 2
    assert agreed(save(zipped({"a": content.encode("gbk")}))) == expected
    assert agreed(save(content), format="arrows") == expected
    assert refusal(content + "合肥 => 0 9 LOC\n").line == 3
