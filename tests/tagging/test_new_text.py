"""Text as it comes. The back end here finds a regular expression, so the right answer is known."""

import re
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import lattice
from lattice import Document, Entity
from lattice.characters import CLOSERS, LINE_ENDS, SEMICOLONS, SENTENCE_ENDS
from lattice.corpus.documents import Block
from lattice.dataset.lattices import make_lattices
from lattice.decoding.tags import TagScores, allowed_transitions
from lattice.features.inputs import InputSpec
from lattice.features.profile import TextProfile
from lattice.features.sentences import split_sentences, unwrap
from lattice.features.vocabulary import FeatureVocab
from lattice.tagging.network import Network
from lattice.tagging.tagger import Tagger
from lattice.texts import Texts

SENTENCES = ["他在兰州大学工作。", "乾隆到过兰州，做了B超(CT)；", "“真的？”"]
EVERY_BREAK = LINE_ENDS + SENTENCE_ENDS + SEMICOLONS


class Pattern:
    batch_limits = 8, 10**6

    def __init__(self, pattern):
        self.pattern, self.shown, self.rows = pattern, [], []

    def scores(self, lattices, batches):
        self.shown += lattices.texts.strings()
        self.rows += lattices.row.tolist()
        barred = [np.where(allowed, 0, -np.inf) for allowed in allowed_transitions(5)]
        for chosen in batches:
            texts = lattices.texts.take(chosen)
            emissions = np.zeros((len(texts), texts.lengths.max(), 5), np.float32)
            emissions[..., 0] = 3
            for sample, text in zip(emissions, texts.strings(), strict=True):
                for found in re.finditer(self.pattern, text):
                    tags = [1, *[2] * (len(found[0]) - 2), 3] if len(found[0]) > 1 else [4]
                    sample[slice(*found.span()), 1:] = 6
                    sample[np.arange(*found.span()), tags] = 12
            yield TagScores(emissions, texts.lengths, *barred)


@pytest.fixture(scope="module")
def learned(tmp_path_factory):
    """The inputs of a model that learned from these texts, in each of which `entity` is one."""
    path = tmp_path_factory.mktemp("words") / "words.txt"
    path.write_text("兰州\n兰州大学\n大学\n今天\n下雨\n張三\n", "utf-8")
    lexicon = lattice.Lexicon.open(path)

    def learned(texts=SENTENCES, entity="兰州", stored_by_0_1=False, **changes):
        lattices = make_lattices(Texts.of(texts * 3), lexicon, max_chars=256, max_tokens=1024)
        gold = ([Entity(*each.span(), "X") for each in re.finditer(entity, t)] for t in texts * 3)
        spans = Block.of([Document("", tuple(each)) for each in gold]).spans
        vocab = FeatureVocab.count([lattices])
        profile = TextProfile.measure([replace(lattices, entities=spans)])
        profile = TextProfile.guess(vocab) if stored_by_0_1 else profile
        inputs = InputSpec(lexicon, lexicon.sources, vocab, 256, 1024, None, True, False, profile)
        return replace(inputs, **changes)

    return learned


def run(inputs, text, pattern="兰州(大学)?"):
    """The entities' texts, and the back end."""
    backend = Pattern(pattern)
    entities = Tagger(Network(("X",), inputs, backend))(text).entities
    assert all(text[e.start : e.end] == e.text and 0 < e.score <= 1 for e in entities)
    return [entity.text for entity in entities], backend


both_releases = pytest.mark.parametrize("old", [False, True], ids=["measured", "0.1.0"])


@both_releases
@pytest.mark.parametrize("between", ["", "\n", "\r\n\r\n\u3000\u3000", " ", "\u2028"])
def test_a_model_of_sentences_is_shown_sentences(learned, old, between):
    found, backend = run(learned(stored_by_0_1=old), between + between.join(SENTENCES) + between)
    assert backend.shown == SENTENCES and found == ["兰州大学", "兰州"]


@pytest.mark.parametrize("text", ["看《你好！李焕英》吧。", "见a.cn/?id=1;b吧！？”", "3.14，对"])
def test_marks_that_end_no_sentence(learned, text):
    assert run(learned(), text)[1].shown == [text]


def split_by_pattern(text, marks):
    mark, closing = f"[{re.escape(marks)}]", f"(?<![{LINE_ENDS}])[{re.escape(CLOSERS)}]"
    passed_over = f"《[^《》{LINE_ENDS}]{{1,40}}》|[!?;](?<=[!-~].)(?=[!-~])"
    ends = re.finditer(f"{passed_over}|({mark}(?:{mark}|{closing})*)", text) if marks else ()
    for start, end in pairwise([0, *(each.end() for each in ends if each[1]), len(text)]):
        part = text[start:end].strip() if "\n" in marks else text[start:end]
        if part:
            yield text.index(part, start), part


@given(
    st.lists(st.lists(st.sampled_from([*"《》。!;a ”\n😀", "甲" * 19])).map("".join), max_size=3),
    st.sampled_from(["", LINE_ENDS, SENTENCE_ENDS, EVERY_BREAK]),
)
@example(["《" + "甲" * n + "。》乙" for n in (38, 39, 40)], EVERY_BREAK)
def test_splitting_agrees_with_a_regular_expression(texts, marks):
    sentences, starts = split_sentences(whole := Texts.of(texts), marks)
    assert list(zip(starts, sentences.strings(), strict=True)) == [
        (origin + start, part)
        for origin, text in zip(whole.bounds, texts, strict=False)
        for start, part in split_by_pattern(text, marks)
    ]


PROSE = "曾任北方工业大学教授，兼任兰州大学博物馆馆长。2019年起，他在ABC公司任董事，并任研究员。"


@pytest.mark.parametrize("width", [6, 9, 14, 20])
@pytest.mark.parametrize("ending", ["\n", " \r\n"])
def test_lines_wrapped_at_one_width_are_joined(width, ending):
    lines = [PROSE[at : at + width] for at in range(0, len(PROSE), width)]
    text = ending.join([*lines, "", "工作经历", *lines])
    [plain, joined], places = unwrap(["甲\n乙", text])
    assert plain == "甲\n乙"
    assert joined.replace("A BC", "ABC").replace(f"。{ending}2", "。2").split(ending) == [
        PROSE,
        "",
        "工作经历",
        PROSE,
    ]
    assert all(
        ("甲\n乙" + text)[at] == c or c == " " for at, c in zip(places, plain + joined, strict=True)
    )


def test_wrapped_latin_words_stay_apart():
    text = "他说，他在英国的Blue\nRiver公司任职，后来\n回国。"
    assert unwrap([text])[0] == ["他说，他在英国的Blue River公司任职，后来回国。"]


@pytest.mark.parametrize(
    "text",
    [
        "北京大学\n清华大学\n兰州大学\n都在名单上。",
        "张三，男，教授\n李四，女，讲师\n王五，男，助教",
        "张三任教授。\n李四任讲师。\n王五任助教。",
        "1.张三，任教授\n2.李四，任讲师\n3.王五，任助教。",
        "姓名：张三，男\n单位：北方工业大学计算机学院\n职称：教授\n已退休。",
        "曾任北方工业\n大学教授。",
    ],
)
def test_lines_that_are_separate_items_stay_apart(text):
    assert unwrap([text]) == ([text], None)


@both_releases
@pytest.mark.parametrize(
    ("texts", "breaks"),
    [
        (SENTENCES, EVERY_BREAK),
        (["甲；乙。"], LINE_ENDS + SENTENCE_ENDS),
        (["甲。乙。"], LINE_ENDS),
        (["甲。乙\n丙。"], ""),
    ],
)
def test_a_text_is_split_only_where_no_training_sample_went_on(learned, old, texts, breaks):
    inputs = learned(texts, stored_by_0_1=old)
    assert inputs.profile.breaks == breaks
    assert run(inputs, texts[0])[1].shown == texts[:1]


@given(st.text(" \n\u3000\xa0兰州。", max_size=12), st.sampled_from([r"\s*兰州\s*", r"(?s).+"]))
def test_no_entity_begins_or_ends_in_white_space(learned, text, pattern):
    found, _ = run(learned(["甲。乙\n丙。"]), text + "\n兰州 ", pattern)
    assert found and all(entity == entity.strip() for entity in found)


def test_a_cut_with_no_punctuation_breaks_no_entity(learned):
    assert run(learned(), "今天下雨" * 63 + "他在兰州大学工作")[0] == ["兰州大学"]


@given(
    st.lists(st.sampled_from(["今天", "雨", "兰州大学", "兰州", " ", "、", "。"]), max_size=150),
    st.integers(24, 60),
    st.integers(70, 100),
)
def test_any_windows_give_what_one_would(learned, pieces, max_chars, max_tokens):
    inputs = learned(["甲。乙\n丙。"], max_chars=max_chars, max_tokens=max_tokens)
    text, backend = (
        "".join(piece * (1 + len(piece) % 3) for piece in pieces),
        Pattern("兰州(大学)?"),
    )
    found = [(e.start, e.end) for e in Tagger(Network(("X",), inputs, backend))(text).entities]
    assert found == [each.span() for each in re.finditer(backend.pattern, text)]
    assert all(len(shown) <= max_chars for shown in backend.shown)


@pytest.mark.parametrize("max_chars", [1, 2, 3])
def test_entities_never_overlap_however_short_the_windows(learned, max_chars):
    found, _ = run(learned(max_chars=max_chars), "甲乙丙丁戊己庚辛壬癸", ".+")
    assert found and len(set("".join(found))) == len("".join(found))


@both_releases
def test_traditional_and_full_width_text_is_shown_plain(learned, old):
    text = "他在蘭州大學做Ｂ超（ＣＴ），乾淨。乾隆到过兰州（甘肃）。"
    found, backend = run(learned(stored_by_0_1=old), text, "兰州大学|B超")
    assert backend.shown == ["他在兰州大学做B超(CT)，干净。", "乾隆到过兰州（甘肃）。"]
    assert found == ["蘭州大學", "Ｂ超"]


@both_releases
def test_a_model_keeps_the_forms_that_it_learned(learned, old):
    inputs = learned(["他在蘭州大學做Ｂ超。"], stored_by_0_1=old)
    assert run(inputs, "鄭州醫院的Ｘ光")[1].shown == ["鄭州醫院的Ｘ光"]


def test_words_are_matched_in_either_form_and_excluded_in_either(learned, tmp_path):
    inputs = learned()

    def words(inputs):
        return inputs.lexicon.words(run(inputs, "張三在蘭州大學")[1].rows)

    assert words(inputs) == ["張三", "兰州大学", "兰州", "大学"]
    (tmp_path / "not.txt").write_text("張三\n大學\n兰州\n别的\n", "utf-8")
    assert words(inputs.with_words(exclude=tmp_path / "not.txt")) == ["兰州大学"]


def test_a_vector_files_words_are_matched_in_the_plain_form_alone(learned, tmp_path):
    (tmp_path / "words.vec").write_text("2 2\n張三 1 0\n大学 0 1\n", "utf-8")
    lexicon = lattice.Lexicon.open(tmp_path / "words.vec")
    inputs = replace(learned(), lexicon=lexicon, sources=lexicon.sources)
    assert lexicon.words(run(inputs, "張三在大學")[1].rows) == ["大学"]


def test_one_traditional_character_that_the_model_knows_stays(learned):
    inputs = learned([*SENTENCES * 9, "王昇和愛"])
    assert run(inputs, "王昇来了。王昇愛兰州。")[1].shown == ["王昇来了。", "王升爱兰州。"]


def test_a_reading_option_without_files_is_reported(learned, caplog):
    learned().with_words(max_words=5, gaz_format=())
    assert caplog.messages == ["max_words= has no effect without gaz=."]


@pytest.mark.parametrize(
    ("texts", "entity", "old", "expected"),
    [
        (SENTENCES, "兰州", False, ["WXYZ集团", "1208路"]),
        (SENTENCES, "兰州", True, ["WXYZ集团", "1208路"]),
        (["是AB集团"], "B集团", False, ["YZ集团", "1208路"]),
        (["是路345"], "路3", False, ["WXYZ集团", "08路"]),
        (["是WXYZ集团"], "YZ集团", True, ["YZ集团", "1208路"]),
    ],
)
def test_no_edge_inside_letters_or_digits_unless_training_had_them(
    learned, texts, entity, old, expected
):
    inputs = learned(texts, entity, old)
    assert run(inputs, "订单由WXYZ集团在1208路处理", "YZ集团|08路")[0] == expected


def test_readings_that_split_a_run_take_no_probability_from_an_entity(learned):
    class Unsure(Pattern):
        """Of ABC厂, BC厂, C厂 and no entity, each has a quarter."""

        def scores(self, lattices, batches):
            [scores] = super().scores(lattices, batches)
            scores.emissions[:] = -30
            scores.emissions[0, :, 0] = scores.emissions[0, :3, 1:3] = scores.emissions[0, 3, 3] = 0
            yield replace(scores, threshold=0.4)

    [entity] = Tagger(Network(("X",), learned(), Unsure("X")))("ABC厂").entities
    assert (entity.text, entity.score) == ("ABC厂", 0.5)


class Frame:
    """As a pandas DataFrame does, it iterates over its columns' names."""

    columns = ("text",)

    def __iter__(self):
        return iter(self.columns)


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["李白", None], r"texts\[1\] is None"),
        (iter(["", "", float("nan")]), r"texts\[2\] is nan \(float\)"),
        ([["李", "白"]], r"texts\[0\] is of type list"),
        ({"text": "李白"}, "texts is of type dict"),
        (Frame(), "(?s)texts is of type Frame.*column"),
        ("李白".encode(), "texts is of type bytes"),
        (None, "texts is None"),
    ],
)
def test_what_is_not_text_is_named_with_its_place(learned, texts, message):
    with pytest.raises(lattice.LatticeError, match=message):
        Tagger(Network(("X",), learned(), Pattern("李白")))(texts)


def test_words_for_a_model_that_reads_none_are_reported(learned, fixtures, caplog):
    learned(uses_words=False).with_words(fixtures / "terms.txt")
    assert "gaz= has no effect on this model" in caplog.text
