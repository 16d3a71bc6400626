"""The pages and notebook pictures, in a real browser where there is one."""

from dataclasses import dataclass

import pytest

import lattice
from lattice import Document, Entity
from lattice.report.render import evaluation_page as evaluation
from lattice.report.render import lattice_page
from lattice.report.render.evaluation_page import evaluation_page
from lattice.report.render.html import MAX_DRAWN, fragment

WORDS = ("重庆", "重庆人", "人和药店", "药店")
PHARMACY = ("重庆人和药店", [(0, 2, "LOC"), (2, 6, "ORG")])
MARKUP = "</script><!--<script><img src=x>&amp;\"'😀"
LABEL = '"><em>&lt;</u>'
CURVE = [
    {"epoch": epoch, "loss": 9 / epoch, "dev_precision": f1, "dev_recall": f1, "dev_f1": f1}
    for epoch, f1 in enumerate([0.2, 0.8, 0.7], 1)
]

# Per bar: what it says on hover, and the characters whose middles lie straight above or below it.
COVERED = """bars => bars.map(bar => {
    const box = bar.getBoundingClientRect();
    const cells = [...bar.parentElement.querySelectorAll("b")].filter(cell => {
        const {left, right} = cell.getBoundingClientRect();
        return box.left < (left + right) / 2 && (left + right) / 2 < box.right;
    });
    return [bar.title, cells.map(cell => cell.textContent).join("")];
})"""


@dataclass(frozen=True)
class Scored:
    start: int
    end: int
    label: str
    score: float = 0.5


def scores(*labels):
    row = {"precision": 0.5, "recall": 0.25, "f1": 1 / 3, "gold": 4, "predicted": 2, "correct": 1}
    return {**row, "sentence_accuracy": 0.125, "labels": dict.fromkeys(labels, row)}


def sentences(page):
    script = "ps => ps.map(p => [...p.querySelectorAll('b')].map(b => b.textContent).join(''))"
    return page.locator(".flat-lattice").evaluate_all(script)


def covered(page, tag):
    bars = {}
    for hover, characters in page.locator(f".flat-lattice {tag}").evaluate_all(COVERED):
        bars[hover] = bars.get(hover, "") + characters
    return bars


def test_bars_lie_under_their_characters_and_answer_the_pointer(
    run, browse, make_dataset, tmp_path
):
    data = make_dataset(WORDS, train=[PHARMACY])
    run("inspect", data.path, "--html", tmp_path / "page.html")
    page = browse((tmp_path / "page.html").read_text("utf-8"))
    assert covered(page, "i") == {
        "重庆人 · head 0, tail 2 · id 21129": "重庆人",
        "重庆 · head 0, tail 1 · id 21130": "重庆",
        "人和药店 · head 2, tail 5 · id 21131": "人和药店",
        "药店 · head 4, tail 5 · id 21132": "药店",
    }
    assert list(covered(page, "u").values()) == ["重庆", "人和药店"]
    colours = "tags => new Set(tags.map(tag => getComputedStyle(tag).backgroundColor)).size"
    assert page.locator(".flat-lattice u").evaluate_all(colours) == 2
    assert page.locator("#cards i.exact").all_inner_texts() == ["重庆", "人和药店"]

    page.locator("#cards i.crossing").hover()
    assert page.inner_text("#hover") == "重庆人 · head 0, tail 2 · id 21129"
    assert page.locator("b.lit").all_inner_texts() == list("重庆人")
    page.hover("h1")
    assert page.is_hidden("#hover")


def test_search_filters_and_paging(browse, demo):
    page = browse(lattice.inspect(demo).to_html())
    assert page.inner_text("#count") == "Samples: 562"
    assert page.locator(".panel svg rect").count() > 5
    assert page.locator(".finding .pass").count() == 12
    page.click("#more")
    assert sentences(page) == [sample.text for sample in lattice.inspect(demo, limit=100)]

    page.fill("#search", "gpu")
    assert sentences(page) == [sample.text for sample in lattice.inspect(demo, grep="GPU")]
    assert page.locator("b.hit").all_inner_texts() == list("GPU")
    assert page.is_hidden("#more")

    page.fill("#search", "大学")
    page.click("button[value=dev]")
    page.click("button[value=TITLE]")
    found = lattice.inspect(demo, split="dev", grep="大学")
    expected = [s.text for s in found if any(entity.label == "TITLE" for entity in s.entities)]
    assert sentences(page) == expected != []
    assert page.inner_text("#count") == f"Samples: {len(expected)} of 562"


def test_a_long_chain_of_words_wraps_on_a_telephone(browse, make_dataset):
    data = make_dataset(["哈哈", "哈哈哈"], train=[("哈" * 100, [(10, 60, "LAUGH")])])
    page = browse(lattice.inspect(data).to_html())
    page.set_viewport_size({"width": 375, "height": 700})
    for selector in ("html", "article"):
        assert page.locator(selector).evaluate("box => box.scrollWidth <= box.clientWidth")
    words = covered(page, "i")
    assert len(words) == 99 + 98
    assert all(hover.startswith(f"{characters} · ") for hover, characters in words.items())
    assert list(covered(page, "u").values()) == ["哈" * 50]


@pytest.mark.parametrize("kind", ["lattices", "evaluation", "sample", "inspection"])
def test_markup_in_text_words_and_labels_stays_text(browse, make_dataset, kind):
    spans = [(0, len(MARKUP), LABEL)]
    data = make_dataset(
        ["<img", "</script>", "\"'"], train=[(MARKUP, spans)], dev=[(MARKUP, spans)]
    )
    (document,), (sample,) = data.documents("dev"), data.samples("dev")
    cases = [(document, [Scored(0, len(MARKUP), "<em>")])]
    page = browse(
        {
            "lattices": lattice.inspect(data, grep="<img", split="dev").to_html(),
            "evaluation": evaluation_page(
                scores(LABEL, "<em>"), CURVE, cases, data.lexicon, title=MARKUP
            ),
            "sample": sample._repr_html_(),
            "inspection": lattice.inspect(data, limit=1)._repr_html_(),
        }[kind]
    )
    assert sentences(page) == [MARKUP]
    assert page.locator(".flat-lattice u").first.text_content() == LABEL
    assert set(covered(page, "i").values()) == {"<img", "</script>", "\"'"}
    assert page.locator("img, em").count() == 0
    if kind in ("lattices", "evaluation"):
        page.get_by_role("button", name=LABEL).click()
        page.fill("#search", "😀")
        assert page.locator("b.hit").all_inner_texts() == ["😀"]


def test_each_kind_of_mistake_shows_gold_prediction_and_words(browse, word_list):
    text, spans = PHARMACY
    gold = Document(text, tuple(Entity(*span) for span in spans))
    far = Document("的" * 40 + "药店" + "的" * 40, ())
    cases = [
        (gold, [Scored(0, 2, "LOC"), Scored(2, 6, "ORG")]),
        (gold, [Scored(0, 2, "ORG"), Scored(4, 6, "ORG")]),
        (gold, [Scored(0, 2, "LOC")]),
        (far, [Scored(40, 42, "ORG", 0.75)]),
    ]
    lexicon = lattice.Lexicon.open(word_list(*WORDS))
    page = browse(evaluation_page(scores("LOC", "ORG"), CURVE, cases, lexicon))
    assert page.locator(".tiles dd").all_inner_texts() == ["33.33", "50.00", "25.00", "12.50"]
    assert (
        "Learning curve on dev: best F1 80.00, at epoch 2" in page.locator("h2").all_inner_texts()
    )
    assert page.locator("article h3").all_inner_texts() == [
        "missed · 人和药店 ORG → nothing · doc 2",
        "spurious · nothing → 药店 ORG · doc 3",
        "boundary error · 人和药店 ORG → 药店 ORG · doc 1",
        "wrong label · 重庆 LOC → 重庆 ORG · doc 1",
    ]

    page.click("button[value='boundary error']")
    gold_box, predicted_box = (tag.bounding_box() for tag in page.locator("u:not(.faint)").all())
    text_box, word_box = (page.locator(f".flat-lattice {tag}").first.bounding_box() for tag in "bi")
    assert gold_box["y"] < text_box["y"] < predicted_box["y"] < word_box["y"]

    page.click("button[value=spurious]")
    assert sentences(page) == ["…" + "的" * 12 + "药店" + "的" * 12 + "…"]
    assert covered(page, "u") == {"药店 · ORG · start 40, end 42 · score 0.75": "药店"}
    assert covered(page, "i") == {"药店 · head 40, tail 41": "药店"}


@pytest.mark.parametrize(
    "curve", [[], CURVE[:1], [{"epoch": 1, "loss": float("nan"), "dev_f1": None}], [CURVE[0]] * 2]
)
def test_a_curve_may_be_short_flat_or_absent(curve):
    html = evaluation_page(scores(), curve, [], None)
    assert ("Learning curve" in html) == (curve[:1] == CURVE[:1])
    assert "nan" not in html.lower()


def test_a_page_says_what_it_leaves_out(demo, monkeypatch):
    monkeypatch.setattr(lattice_page, "MAX_SAMPLES", 80)
    html = lattice.inspect(demo).to_html()
    assert html.count("Only the first") == 1
    assert "Only the first 80 of 402 train samples" in html
    assert html.count('"picture":') == 240
    assert lattice.inspect(demo, limit=300).to_html().count('"picture":') == 300

    monkeypatch.setattr(evaluation, "MAX_PER_KIND", 2)
    cases = [(Document("重庆", (Entity(0, 2, "LOC"),)), [])] * 5
    assert "3 mistakes are left out" in evaluation_page(scores("LOC"), [], cases, None)


def test_a_notebook_is_not_flooded(demo):
    html = lattice.inspect(demo)._repr_html_()
    assert html.count('class="flat-lattice"') == 20
    assert "The first 20" in html
    html = fragment("哈" * 100_000, [Scored(0, 100_000, "LAUGH")])
    assert f"The first {MAX_DRAWN - 1:,} of 100,000 characters." in html
    assert len(html) < 500_000


def test_any_text_can_be_written_and_is_seen(word_list):
    lexicon = lattice.Lexicon.open(word_list(*WORDS))
    html = lattice.inspect("重庆\udc80\x00\u202e", lexicon=lexicon).to_html()
    assert b"\\udc80" in html.encode()
    assert "\\\\u202e</b>" in html
    assert fragment("", []).endswith("></div>")
