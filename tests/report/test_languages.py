"""The pages in Chinese."""

import ast
import re
from pathlib import Path
from string import Formatter

import pytest

import lattice
from lattice import LatticeError
from lattice.corpus.diagnostics import MEANINGS
from lattice.drawing.languages import translations
from lattice.report.checks.findings import STATUSES
from lattice.report.mistakes import KINDS

PACKAGE = Path(lattice.__file__).parent
# What a Chinese page may say in Latin letters, beside its user's own names.
KEPT = {"train", "dev", "test", "token", "id", "UNK", "gaz", "limit", "dictionary", "csv", "data"}
KEPT |= {"LOC", "ORG", "PER", "TITLE"}


def said():
    for folder in ("drawing", "report", "serving"):
        for path in PACKAGE.glob(f"{folder}/**/*.py"):
            for node in ast.walk(ast.parse(path.read_bytes())):
                match node:
                    case ast.Call(ast.Name("say"), [ast.Constant(english), *_]):
                        yield english
        for path in PACKAGE.glob(f"{folder}/**/*.html"):
            yield from re.findall(r'\bsay\("([^"]*)"', path.read_text("utf-8"))


def fields(template):
    """Each field's number or name, with its format."""
    found = [(name, spec) for _, name, spec, _ in Formatter().parse(template) if name is not None]
    return {(name or str(number), spec) for number, (name, spec) in enumerate(found)}


def test_every_text_has_a_translation_with_the_same_fields():
    chinese = translations("zh")
    assert set(chinese) == {*said(), *KINDS, *STATUSES, *MEANINGS.values()}
    assert [text for text in chinese if fields(text) != fields(chinese[text])] == []


def test_no_english_is_left_on_either_page(run, browse, fixtures, tmp_path):
    terms, data = fixtures / "guide/dictionary.csv", tmp_path / "data"
    lattice.build(fixtures / "corpus", gaz=terms, output=data, jobs=1)
    for command, count in (
        (["inspect", data, "--limit", 3], "样本：3"),
        (["evaluate", terms, data], "错误："),
    ):
        run(*command, "--html", tmp_path / "page.html", "--language", "zh")
        page = browse((tmp_path / "page.html").read_text("utf-8"))
        assert page.get_attribute("html", "lang") == "zh-CN"
        assert page.inner_text("#count").startswith(count)
        ours = "header, .tiles, .panels, .findings, .toolbar, .legend, h3, #more"
        texts = page.locator(ours).all_text_contents()
        texts += page.locator("[title]").evaluate_all("all => all.map(each => each.title)")
        kept = sorted([*KEPT, str(terms), str(data)], key=len, reverse=True)
        rest = re.sub("|".join(map(re.escape, kept)), " ", " ".join(texts))
        assert re.findall("[A-Za-z]{2,}", rest) == []
    assert lattice.check(data).checks[0].message == "Every file has its recorded hash."


def test_a_language_must_be_known_and_needs_a_page(run, demo, fixtures):
    with pytest.raises(LatticeError, match="unknown language 'cn'"):
        lattice.inspect(demo).to_html("cn")
    assert "needs --html" in run("inspect", demo.path, "--language", "zh", code=2).stderr
    terms = fixtures / "guide/dictionary.csv"
    assert "needs --html" in run("evaluate", terms, demo.path, "--language", "zh", code=1).stderr
