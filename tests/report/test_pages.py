"""The pages and notebook pictures, in a real browser where there is one."""

import json
from dataclasses import dataclass

import pytest

import lattice
from lattice import Document, Entity
from lattice.drawing.pictures import MAX_DRAWN, notebook_picture
from lattice.report.evaluation_page import evaluation_page
from tests.report.looks import check_looks

WORDS = ("重庆", "重庆人", "人和药店", "药店")
PHARMACY = ("重庆人和药店", [(0, 2, "LOC"), (2, 6, "ORG")])
MARKUP = "</script><!--<script><img src=x>&amp;\"'😀"
LABEL = '"><em>&lt;</u>'
CURVE = [
    {"epoch": epoch, "loss": 9 / epoch, "dev_precision": f1, "dev_recall": f1, "dev_f1": f1}
    for epoch, f1 in enumerate([0.2, 0.8, 0.7], 1)
]
POINTS = [
    {
        "threshold": t / 10,
        "precision": 0.5 + t / 20,
        "recall": 1 - t**2 / 100,
        "f1": 1 - abs(t - 4) / 10,
    }
    for t in range(1, 10)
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


def evaluated(scores, cases=(), lexicon=None, epochs=CURVE, **named):
    named = {"curves": {}, "model": "model", "data": "data"} | named
    return evaluation_page(scores, epochs, cases, lexicon, **named)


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
            "evaluation": evaluated(
                scores(LABEL, "<em>"), cases, data.lexicon, model=MARKUP, curves={LABEL: POINTS}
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
    page = browse(evaluated(scores("LOC", "ORG"), cases, lexicon))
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
    gold_box, predicted_box = (tag.bounding_box() for tag in page.locator("u:not(.grey)").all())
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
    html = evaluated(scores(), epochs=curve)
    assert ("Learning curve" in html) == (curve[:1] == CURVE[:1])
    assert "nan" not in html.lower()


def test_a_page_says_what_it_leaves_out(demo, monkeypatch):
    monkeypatch.setattr("lattice.report.inspection.MAX_SAMPLES", 80)
    html = lattice.inspect(demo).to_html()
    assert html.count("Only the first") == 1
    assert "Only the first 80 samples of train" in html
    assert html.count('class="flat-lattice"') == 240
    assert lattice.inspect(demo, limit=300).to_html().count('class="flat-lattice"') == 300

    monkeypatch.setattr("lattice.report.evaluation_page.MAX_PER_KIND", 2)
    cases = [(Document("重庆", (Entity(0, 2, "LOC"),)), [])] * 5
    assert "3 mistakes are left out" in evaluated(scores("LOC"), cases)


def test_a_notebook_is_not_flooded(demo):
    html = lattice.inspect(demo)._repr_html_()
    assert html.count('class="flat-lattice"') == 20
    assert "The first 20" in html
    html = notebook_picture("哈" * 100_000, [Scored(0, 100_000, "LAUGH")])
    assert f"The first {MAX_DRAWN - 1:,} of 100,000 characters." in html
    assert len(html) < 500_000


def test_any_text_can_be_written_and_is_seen(word_list):
    lexicon = lattice.Lexicon.open(word_list(*WORDS))
    html = lattice.inspect("重庆\udc80\x00\u202e", lexicon=lexicon).to_html()
    assert b"\\udc80" in html.encode()
    assert "\\u202e</b>" in html
    assert "<b" not in notebook_picture("", [])


def test_a_threshold_can_be_read_off_each_labels_curve(browse):
    unseen = {"seen": scores(), "unseen": scores() | {"f1": 0.2}}
    curves = {"LOC": POINTS, "ORG": POINTS[:1], "PER": []}
    page = browse(evaluated(scores("LOC", "ORG", "PER") | unseen, curves=curves))
    assert "F1, not seen in train\n20.00" in page.inner_text(".tiles")
    assert page.locator("#thresholds h2").all_inner_texts() == [
        "LOC: best F1 100.0",
        "ORG: best F1 70.0",
    ]
    panel = page.locator("#thresholds .panel").first
    assert panel.locator("summary").inner_text() == "--threshold LOC=0.4"
    assert panel.locator(".ringed").text_content() == "threshold 0.4: precision 70.0, recall 84.0"

    def middle(selector):
        box = panel.locator(selector).bounding_box()
        return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

    x, y = middle(".ringed")
    left, right = (middle(f"text[dy='17']:text-is('{tick}')")[0] for tick in (80, 100))
    assert x == pytest.approx(left + (right - left) * 4 / 20, abs=2)
    assert y == pytest.approx(middle("text[dy='4']:text-is('70')")[1], abs=2)
    assert {"0.1", "0.4", "0.9"} <= set(panel.locator("g text").all_text_contents())
    panel.locator("summary").click()
    assert panel.locator("tr").last.inner_text().split() == ["0.9", "95.0", "19.0", "50.0"]


def test_the_search_finds_a_word_anywhere_in_a_wrong_sentence(browse):
    cases = [(Document(text, (Entity(0, 2, "LOC"),)), []) for text in ("北京", "上海")]
    cases.insert(0, (Document("没有错的火锅", ()), []))
    cases.append((Document("重庆" + "的" * 50 + "火锅店", (Entity(0, 2, "LOC"),)), []))
    page = browse(evaluated(scores("LOC"), cases))
    page.fill("#search", "火锅")
    assert page.locator("article h3").all_inner_texts() == ["missed · 重庆 LOC → nothing · doc 3"]
    assert page.inner_text("article p") == "…" + "的" * 12 + "火锅店…"
    assert page.inner_text("mark") == "火锅"


def test_after_back_the_filters_and_the_cards_agree(browse, demo):
    page = browse(lattice.inspect(demo, split="dev").to_html())
    page.fill("#search", "大学")
    page.click("button[value=TITLE]")
    before = sentences(page), page.inner_text("#count")
    page.goto("about:blank")
    page.go_back()
    assert page.input_value("#search") == "大学"
    assert page.locator("[aria-pressed=true]").all_inner_texts() == ["TITLE"]
    assert (sentences(page), page.inner_text("#count")) == before


def test_a_report_names_its_model_and_its_data(run, browse, demo, fixtures, tmp_path):
    terms, corpus = fixtures / "dictionary.csv", fixtures / "corpus/dev.bmes"
    for command, names in (
        (["evaluate", terms, corpus], ["dictionary.csv", "dev.bmes"]),
        (["inspect", demo.path, "--limit=1"], ["demo", "vectors.vec"]),
        (["inspect", "--gaz", terms, corpus, "--limit=1"], ["dictionary.csv", "dev.bmes"]),
    ):
        run(*command, "--html", tmp_path / "page.html")
        header = browse((tmp_path / "page.html").read_text("utf-8")).inner_text("header")
        assert [name for name in names if name not in header] == []


def test_an_emoji_is_drawn_whole_and_a_line_break_breaks_the_line(browse, make_dataset):
    family = "👨‍👩‍👧"
    data = make_dataset(WORDS, train=[(f"{family}🇨🇳在\n重庆", [(9, 11, "LOC")])])
    page = browse(lattice.inspect(data).to_html())
    cells = page.locator(".flat-lattice b")
    assert cells.all_inner_texts() == [family, "🇨🇳", "在", "↵", "重", "庆"]
    assert covered(page, "u") == {"重庆 · LOC · start 9, end 11": "重庆"}
    first, fifth = (cells.nth(i).bounding_box() for i in (0, 4))
    assert fifth["x"] == first["x"] and fifth["y"] > first["y"] + first["height"]
    page.fill("#search", "重庆")
    assert page.locator("b.hit").all_inner_texts() == list("重庆")

    cases = [(Document(family * 9 + "重庆" + family * 9, (Entity(45, 47, "LOC"),)), [])]
    page = browse(evaluated(scores("LOC"), cases))
    assert set(page.locator(".flat-lattice b").all_inner_texts()) == {"…", family, "重", "庆"}


def test_the_keyboard_alone_filters_and_reads_each_bar(browse, make_dataset):
    page = browse(lattice.inspect(make_dataset(WORDS, train=[PHARMACY, ("药店", [])])).to_html())
    page.focus("#search")
    for key in ("Tab", "Tab", "Enter", "Tab", "Tab"):  # train, LOC, ORG, then the one card
        page.keyboard.press(key)
    assert sentences(page) == [PHARMACY[0]]
    said = set()
    for _ in range(6):
        page.keyboard.press("ArrowRight")
        said.add(page.inner_text("#hover"))
    assert len(said) == 6
    assert "重庆 · LOC · start 0, end 2" in said


@pytest.mark.parametrize("language", ["en", "zh"])
def test_on_a_phone_nothing_is_clipped_or_faint(browse, fixtures, tmp_path, language):
    text, labels = "重庆人和药店" * 3, [f"A_RATHER_LONG_LABEL_{n}" for n in range(30)]
    spans = [(0, 2, labels[0]), (2, 6, labels[1])]
    (corpus := tmp_path / "train.jsonl").write_text(json.dumps({"text": text, "label": spans}))
    gaz = fixtures / "guide/dictionary.csv"
    data = lattice.build(train=corpus, gaz=gaz, output=tmp_path / "data", jobs=1)
    check_looks(browse(lattice.inspect(data).to_html(language)))

    cases = [(Document(text, tuple(Entity(*s) for s in spans)), [Scored(0, 2, labels[0])])]
    many = scores(*labels)
    many["labels"][labels[0]] |= {"gold": 123_456, "predicted": 123_456, "f1": 1}
    named = {"curves": {labels[0]: POINTS}, "model": "a/long/path" * 9, "language": language}
    check_looks(browse(evaluated(many, cases, data.lexicon, **named)))
