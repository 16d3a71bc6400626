"""The pages of `lattice serve`, in a real browser."""

import json
import os
import shutil
import subprocess
from contextlib import ExitStack

import pytest

import lattice
import lattice_train
from lattice.tagging.predictions import PredictedEntity, Prediction
from tests.report.looks import check_looks
from tests.serving.servers import PATIENCE, Held, serving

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

        def visit(locale="en", tagger=tagger, **limits):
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

    page.click("text=API reference")
    page.wait_for_selector("h2:text-is('POST /predict')")
    assert "a text of over 40 characters" in page.inner_text("main")


@pytest.mark.parametrize(
    ("locale", "token", "empty", "long"),
    [
        (
            "en",
            "The token is missing or wrong.",
            "Type a text first.",
            "The text is too long. Up to 40 characters.",
        ),
        ("zh-CN", "未提供访问令牌，或令牌不正确。", "请先输入文本。", "文本太长。最多 40 字。"),
    ],
)
def test_a_refusal_is_plain_and_in_the_pages_language(
    visit, monkeypatch, locale, token, empty, long
):
    monkeypatch.setenv("LATTICE_TOKEN", "口令")
    page = visit(locale, max_length=40)
    for field, value, message in (
        ("#token", "wrong", token),
        ("#text", " ", empty),
        ("#token", "口令", empty),
        ("#text", "长" * 41, long),
    ):
        page.fill(field, value)
        page.click("button")
        page.wait_for_selector(f"#problem:text-is('{message}')")
        assert page.inner_text("#result") == ""
    page.fill("#text", "大学")
    page.wait_for_selector("#result td")
    assert page.is_hidden("#problem")


def test_a_server_that_stops_answering_is_given_up_and_the_text_is_kept(visit, tagger):
    page = visit(tagger=(held := Held(tagger)))
    page.wait_for_selector("#result td")
    page.clock.install()
    try:
        page.fill("#text", "等大学")
        page.click("button")
        assert held.reached.wait(PATIENCE)
        page.clock.fast_forward(20_000)
        assert "does not answer" in page.wait_for_selector("#problem").inner_text()
    finally:
        held.release.set()
    assert (page.input_value("#text"), page.inner_text("#result")) == ("等大学", "")
    page.click("button")
    assert page.wait_for_selector("#result td").inner_text() == "大学"


def test_after_back_the_text_and_the_result_agree(visit):
    page = visit()
    page.fill("#text", "上大学")
    page.wait_for_selector("td:text-is('PLACE')")
    page.click("text=API reference")
    page.wait_for_selector("pre")
    page.go_back()
    page.wait_for_selector("#result td")
    assert page.input_value("#text") == "上大学"
    assert page.locator("#result b").all_inner_texts() == list("上大学")


@pytest.mark.skipif(not shutil.which("curl"), reason="there is no curl on PATH")
def test_the_reference_is_in_both_languages_and_its_curl_line_works(visit, monkeypatch):
    monkeypatch.setenv("LATTICE_TOKEN", "s3cret")
    page = visit("zh-CN")
    page.click("text=接口文档")
    page.wait_for_selector("dd:text-is('请求体超过 1,048,576 字节。')")
    check_looks(page)
    page.click("text=English")
    page.wait_for_selector("dd:text-is('The body is over 1,048,576 bytes.')")
    line, environment = page.inner_text("pre"), os.environ | {"no_proxy": "127.0.0.1"}
    assert line.startswith("curl http://127.0.0.1:")
    printed = subprocess.check_output(["sh", "-c", line], env=environment, timeout=PATIENCE)
    assert json.loads(printed)["predictions"][0]["entities"][0]["text"] == "北方工业大学"


def test_nested_entities_and_their_entries_each_get_a_row_even_on_a_phone(visit, tagger):
    def nested(texts):
        rows = [(0, 6, "ORG", "007", "北方工业大学（北京）", 0.8), (0, 6, "PLACE"), (4, 6, "PLACE")]
        found = [
            PredictedEntity(a, b, label, "北方工业大学"[a:b], 0.9, *e) for a, b, label, *e in rows
        ]
        return [Prediction(text, tuple(found)) for text in texts]

    nested.labels, nested.words = tagger.labels, tagger.words
    page = visit(tagger=nested)
    page.wait_for_selector("#result td")
    rows = page.locator("u").evaluate_all("all => all.map(u => u.style.gridRowStart)")
    assert len(set(rows)) == 3
    entries = page.locator("td small").all_inner_texts()
    assert entries == ["北方工业大学（北京） · 007 · similarity 0.80"]
    check_looks(page)


def test_the_words_shown_are_those_that_the_model_reads(fixtures, word_list):
    model, text = fixtures.parent / "tests/stored/v1/flat", "北方工业大学，" * 60
    tagger = lattice_train.Tagger.load(model)
    every = [(m.word, m.head, m.tail) for m in tagger.lexicon.match(text)]
    assert [word[:3] for word in tagger.words(text)] == every
    fewer = lattice_train.Tagger.load(model, exclude=word_list("大学")).words(text)
    assert [word[:3] for word in fewer] == [each for each in every if each[0] != "大学"] != every
    assert tagger.words("") == []
