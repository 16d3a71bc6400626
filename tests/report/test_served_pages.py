"""The pages of `lattice serve`, in a real browser."""

from contextlib import ExitStack

import pytest

import lattice
import lattice_train
from lattice.serving.pages import result
from lattice.tagging.predictions import PredictedEntity, Prediction
from lattice.tagging.tagger import words_read
from tests.serving.servers import serving

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def tagger(tmp_path):
    terms = tmp_path / "terms.csv"
    terms.write_text(f"北方工业大学,ORG\n大学,PLACE\n{MARKUP},<script>\n", "utf-8")
    return lattice.Tagger.load(terms)


@pytest.fixture
def visit(browser, tagger):
    """Open the page. Nothing may run on it but its own script, or be asked of another host."""
    trouble = []
    with ExitStack() as stack:

        def visit(locale="en", **limits):
            url = str(stack.enter_context(serving(tagger, **limits)).base_url)
            page = stack.enter_context(browser.new_page(locale=locale))
            page.on("pageerror", trouble.append)
            page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
            page.on("console", lambda said: "Policy" in said.text and trouble.append(said.text))
            page.on("request", lambda r: r.url.startswith(url) or trouble.append(r.url))
            page.goto(url)
            return page

        yield visit
    assert not trouble


def test_typing_shows_entities_and_words_as_text(visit):
    page = visit(max_length=40)
    page.hover("#result i:text-is('大学')")
    assert page.inner_text("#hover") == "大学 · head 6, tail 7 · PLACE in the dictionary"
    assert page.locator("#result td").all_inner_texts() == [
        "北方工业大学",
        "ORG",
        "2",
        "8",
        "1.0000",
    ]

    page.fill("#text", f"😀{MARKUP}")
    page.wait_for_selector("td:text-is('29')")
    assert page.locator("#result td").all_inner_texts()[:2] == [MARKUP, "<script>"]
    assert page.locator("img, #result script").count() == 0

    page.fill("#text", "长" * 41)
    page.click("button")
    assert "the limit is 40" in page.wait_for_selector("#problem").inner_text()
    assert page.inner_text("#result") == ""

    page.click("text=API reference")
    page.wait_for_selector("h2:text-is('POST /predict')")
    assert "a text of over 40 characters" in page.inner_text("main")


def test_in_chinese_and_with_a_token(visit, monkeypatch):
    monkeypatch.setenv("LATTICE_TOKEN", "口令")
    page = visit("zh-CN")
    page.click("text=识别实体")
    assert "token is missing" in page.wait_for_selector("#problem").inner_text()
    page.fill("#token", "口令")
    page.wait_for_selector("th:text-is('置信度')")
    assert page.is_hidden("#problem")


def test_nested_entities_and_those_in_one_place_each_get_a_row(tagger, browse):
    text, rows = "北方工业大学", [(0, 6, "ORG"), (0, 6, "PLACE"), (4, 6, "PLACE")]
    entities = tuple(PredictedEntity(a, b, label, text[a:b], 0.9) for a, b, label in rows)
    page = browse(result(tagger, Prediction(text, entities), "en"))
    assert (
        len(set(page.locator("u").evaluate_all("all => all.map(u => u.style.gridRowStart)"))) == 3
    )
    assert page.locator("tbody tr").count() == 3


def test_the_words_shown_are_those_that_the_model_reads(fixtures, word_list):
    model, text = fixtures.parent / "tests/stored/v1/flat", "北方工业大学，" * 60
    tagger = lattice_train.Tagger.load(model)
    every = [(m.word, m.head, m.tail) for m in tagger.lexicon.match(text)]
    assert [word[:3] for word in words_read(tagger, text)] == every
    fewer = words_read(lattice_train.Tagger.load(model, exclude=word_list("大学")), text)
    assert [word[:3] for word in fewer] == [each for each in every if each[0] != "大学"] != every
    assert words_read(tagger, "") == []
