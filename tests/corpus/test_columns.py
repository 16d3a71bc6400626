import pytest
from hypothesis import given
from hypothesis import strategies as st

from lattice import Document, Entity
from lattice.corpus.options import ReadOptions
from lattice.corpus.slices import slices
from lattice.corpus.writers.tags import tags_of
from tests.corpus.forms import (
    AWKWARD,
    CORPUS,
    LETTERS,
    agreed,
    as_columns,
    built,
    corpora,
    counts,
    entities_of,
    mentions,
)

CLEAN = as_columns(CORPUS)


@given(
    corpora(AWKWARD + "\t\r\n"),
    st.sampled_from(list(LETTERS)),
    st.sampled_from("\t "),
    st.sampled_from(["\n", "\n\n", "---\n"]),
)
def test_round_trip(save, corpus, scheme, separator, between):
    assert agreed(save(as_columns(corpus, scheme, separator, between))) == corpus


@given(corpora(AWKWARD + "\t\r\n"), st.sampled_from(list(LETTERS)))
def test_what_predict_writes_is_read_back(save, corpus, scheme):
    sentences = (zip(d.text, tags_of(d.text, d.entities, scheme), strict=True) for d in corpus)
    content = "".join("".join(f"{c}\t{tag}\n" for c, tag in rows) + "\n" for rows in sentences)
    assert agreed(save(content)) == corpus


TAGS = st.sampled_from(["O", *(f"{letter}-{label}" for letter in "BIMESLU" for label in "XY")])


@given(st.lists(st.lists(st.tuples(st.sampled_from("星河A3"), TAGS), min_size=1), min_size=1))
def test_any_tags_are_mended_as_the_slow_reader_mends_them(save, sentences):
    path = save("\n".join("".join(f"{c} {tag}\n" for c, tag in rows) for rows in sentences))
    slow = [entities_of([tag for _, tag in rows]) for rows in sentences]
    texts = ["".join(c for c, _ in rows) for rows in sentences]
    assert agreed(path, format="columns") == [
        Document(text, found[0]) for text, found in zip(texts, slow, strict=True)
    ]
    found = built(path, format="columns")[1].found
    for kind, column in [("orphan_tags", 1), ("unclosed_entities", 2)]:
        assert (found[kind].count if kind in found else 0) == sum(each[column] for each in slow)


WORDS = st.sampled_from(["合", "合肥", "a", "New", "3", "20", "T恤", "。"])


@given(st.lists(st.lists(st.tuples(WORDS, TAGS), min_size=1), min_size=1))
def test_words_are_joined_as_the_slow_reader_joins_them(save, sentences):
    expected = []
    for rows in sentences:
        text, edges, before = "", [], "。"
        for word, _ in rows:
            worded = "New" in (before, word) or word == "T恤" or before == word == "20"
            text += " " * (worded and (before[-1] + word[0]).isascii()) + word
            edges.append((len(text) - len(word), len(text)))
            before = word
        by_token = entities_of([tag for _, tag in rows])[0]
        entities = (Entity(edges[e.start][0], edges[e.end - 1][1], e.label) for e in by_token)
        expected.append(Document(text, tuple(entities)))
    path = save("\n".join("".join(f"{word} {tag}\n" for word, tag in rows) for rows in sentences))
    assert built(path, format="columns")[0] == expected


SAVED_OTHERWISE = {
    "no last blank line": CLEAN.rstrip(),
    "more blank lines": "\n\n" + CLEAN.replace("\n\n", "\n\n \t\n\n"),
    "mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "files joined with their marks": "".join("\ufeff" + as_columns([d]) for d in CORPUS),
    "trailing spaces": CLEAN.replace("\n", " \t\n"),
    "indented": "  " + CLEAN.replace("\n", "\n  "),
    "aligned": CLEAN.replace("\t", "    "),
    "full-width space": CLEAN.replace("\t", "\u3000"),
    "lower case": CLEAN.lower(),
    "underscores": CLEAN.replace("-", "_"),
    "middle columns": CLEAN.replace("\t", " -X- _ "),
    "document markers": "-DOCSTART- -X- O\n\n" + CLEAN.replace("\t", " NN "),
    "comments": "# id = 1\n" + CLEAN.replace("\n\n今", "\n\n# text = 今天下雨\n今"),
    "header": "word\ttag\n" + CLEAN,
    "commas": "char,label\n" + CLEAN.replace("\t", ",").replace("\n\n", "\n,\n"),
    "semicolons": CLEAN.replace("\t", ";"),
    "quoted": "\n".join(row and '"{}","{}"'.format(*row.split()) for row in CLEAN.split("\n")),
}


@pytest.mark.parametrize("way", SAVED_OTHERWISE)
def test_a_file_saved_another_way(save, way):
    assert agreed(save(SAVED_OTHERWISE[way])) == CORPUS


@pytest.mark.parametrize(
    ("rows", "text", "found"),
    [
        ("星 B-ORG/河 I-ORG/  I-ORG/A I-ORG", "星河 A", [("星河 A", "ORG")]),
        ("星 n B-ORG/  w I-ORG/A x I-ORG", "星 A", [("星 A", "ORG")]),
        ("南0\tB-LOC/宁1\tI-LOC/30\tO/t10\tO", "南宁3t", [("南宁", "LOC")]),
        ("南0\tO/\ufffd\ufffd0\tO/310\tO", "南\ufffd\ufffd3", []),
        ("A1 B-X/B2 O/号 O", "A1 B2号", [("A1", "X")]),
        ("合肥 S-LOC/的 O/公司 O", "合肥的公司", [("合肥", "LOC")]),
        ("在 O/New B-LOC/York I-LOC/city O", "在New York city", [("New York", "LOC")]),
        ("New York\tB-LOC/市\tI-LOC", "New York市", [("New York市", "LOC")]),
        ("G B-X/P I-X/U I-X/和 O/X O/200 O", "GPU和X200", [("GPU", "X")]),
        ("合 B/肥 I/好 O", "合肥好", [("合肥", "ENTITY")]),
        ("合 B-LOC/肥 I/好 O", "合肥好", [("合肥", "LOC")]),
        ("胃 BODY-B/部 BODY-I/痛 O", "胃部痛", [("胃部", "BODY")]),
        ("林 B-name/岚 I-name", "林岚", [("林岚", "name")]),
        ('",",O/"""",O/,,O/皖,B-LOC', ',",皖', [("皖", "LOC")]),
        ('""""\tO/"\r"\tO/"\tO/皖\tB-LOC', '"\r"皖', [("皖", "LOC")]),
        ("# O/--- O/O O/皖 B-LOC", "#---O皖", [("皖", "LOC")]),
    ],
)
def test_tokens(save, rows, text, found):
    (document,) = agreed(save(rows.replace("/", "\n")))
    assert (document.text, mentions(document)) == (text, found)


@pytest.mark.parametrize("scheme", LETTERS)
def test_the_scheme_is_found_however_late_the_first_entity(save, scheme):
    path = save("a O\n\n" * 600 + as_columns(CORPUS, scheme))
    reading = built(path, 500)[1]
    assert (reading.scheme, reading.notes, reading.entities) == (scheme, {}, 4)


def test_repairs_are_counted_and_located(save):
    path = save("天 O\n合 M-LOC\n肥 E-LOC\n\n# a b c\n林 B-PER\n岚 M-PER\n\t O\n\tO\n")
    notes = built(path, 1)[1].to_json()["notes"]
    assert {kind: [e["line"] for e in note["examples"]] for kind, note in notes.items()} == {
        "comments": [5],
        "empty_tokens": [9],
        "orphan_tags": [2],
        "unclosed_entities": [7],
    }
    assert counts(save(CLEAN)) == {}


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("雨", "needs both a token and a tag"),
        ("B-LOC", "needs both a token and a tag"),
        ("雨\tX-LOC", "'X-LOC', which is not a tag"),
        ("雨\tB-LOC\0", "which is not a tag"),
        ("雨\t0", "'0', which is not a tag"),
        ("雨 O 天 O", "holds more than one token"),
        ("雨 天 O", "has 3 fields where other rows have 2"),
    ],
)
def test_a_damaged_row_is_named(refusal, row, cause):
    for before, line in [("", 1), (CLEAN, 20)]:
        error = refusal(f"{before}{row}\n{CLEAN}")
        assert (error.line, cause in error.cause) == (line, True)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("合 1\n肥 2\n好 0\n", "not a tag"),
        ("B-LOC 合\nI-LOC 肥\nO 好\n", "not a tag"),
        ("doc 合 B-LOC\ndoc 肥 I-LOC\n", "first column holds names"),
    ],
)
def test_other_columns_are_not_taken_for_text(refusal, content, cause):
    assert cause in refusal(content).cause


def test_a_named_scheme_refuses_other_tags(save, refusal):
    assert agreed(save(CLEAN), scheme="bio") == CORPUS
    assert refusal(CLEAN, scheme="BMES").line == 2
    assert counts(save(CLEAN), scheme="BIOES") == {"unclosed_entities": 4}


def test_a_column_of_characters_is_unlabelled_sentences(save):
    path = save("".join("\n".join(d.text) + "\n\n" for d in CORPUS * 2))
    assert agreed(path) == [Document(d.text) for d in CORPUS * 2]


def test_a_label_with_a_space_is_written_as_one_field():
    assert tags_of("皖", [Entity(0, 1, "a b")], "BMES") == ["S-a_b"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("合 B-LOC B-LOC\n肥 I-LOC I-LOC\n好 O O\n", "may be a prediction"),
        ("zh:合\tB-LOC\nzh:肥\tI-LOC\n", "begins with a language"),
    ],
)
def test_a_token_or_tag_in_another_place_is_refused(refusal, content, cause):
    assert cause in refusal(content).cause


@pytest.mark.parametrize(
    ("rows", "found"),
    [
        (
            "兰 B-ORG B-LOC/州 I-ORG I-LOC/大 I-ORG O/学 I-ORG O",
            [("兰州大学", "ORG"), ("兰州", "LOC")],
        ),
        (
            "兰,B-机构,B-地名,O/州,I-机构,I-地名,O/站,I-机构,O,O",
            [("兰州站", "机构"), ("兰州", "地名")],
        ),
        ("兰州 NR B-NP B-LOC/下 VV B-VP O/雨 NN B-NP O", [("兰州", "LOC")]),
        ("兰 B-ns B-LOC/州 I-ns I-LOC/下 B-v O/雨 B-n O/了 B-u O", [("兰州", "LOC")]),
        ("合 B-LOC B/肥 I-LOC E/好 O S", [("合肥", "LOC")]),
        ("合 B B-LOC/肥 E I-LOC/好 S O", [("合肥", "LOC")]),
    ],
)
def test_each_column_of_entities_tags_is_a_layer(save, rows, found):
    (document,) = agreed(save(rows.replace("/", "\n") + "\n\n"))
    assert mentions(document) == found


@pytest.mark.parametrize(
    "rows",
    [
        "# newdoc id = a/# text = 去兰州 O/1\t去\tO\t-\t-/2\t兰州\tB-LOC\t-\tann1//"
        "1\t到\tO\t-\t-/2\t家\tO\t-\t-",
        "71,去,O/71,兰,B-LOC/71,州,I-LOC/72,到,O/72,家,O",
        'id,word,tag/"71","去","O"/"71","兰州","B-LOC"/"72","到","O"/"72","家","O"',
        "Sentence #,Word,Tag/Sentence: 1,去,O/,兰,B-LOC/,州,I-LOC/Sentence: 2,到,O/,家,O",
        "71, 去, O/71, 兰, B-LOC//71, 州, I-LOC/,,/72, 到, O/72, 家, O",
        "\t去\tO/2\t兰\tB-LOC/3\t州\tI-LOC//1\t到\tO/2\t家\tO",
        "s0 去 O/s0 兰 B-LOC/s0 州 I-LOC/s1 到 O/s1 家 O",
        "1 去 O/2 兰 B-LOC/3 州 I-LOC/1 到 O/2 家 O",
        "7;0;去;O/7;1;兰;B-LOC/7;2;州;I-LOC/8;0;到;O/8;1;家;O",
        ",word,tag/0,去,O/1,兰,B-LOC/2,州,I-LOC/3,,/4,到,O/5,家,O",
    ],
)
def test_numbers_before_the_token(save, rows):
    expected = [Document("去兰州", (Entity(1, 3, "LOC"),)), Document("到家", ())]
    assert agreed(save(rows.replace("/", "\n") + "\n")) == expected


def test_a_file_with_sentence_numbers_is_cut_between_its_sentences(save):
    rows = (f"{n},{row}\n" for n in range(300) for row in ("兰,B-LOC", "州,I-LOC"))
    path = save("".join(rows))
    assert len(list(slices(path, ReadOptions(), 500))) > 10
    assert built(path, 500)[0] == [Document("兰州", (Entity(0, 2, "LOC"),))] * 300


def test_sentences_names_in_chinese_are_not_tokens(refusal):
    content = "句1,去,O\n句1,兰,B-LOC\n句1,州,I-LOC\n句2,到,O\n句2,家,O\n"
    assert "first column holds names" in refusal(content).cause


def test_layers_under_numbered_headings(save):
    (document,) = agreed(save("token,tag1,tag2\n兰,B-ORG,B-LOC\n州,I-ORG,I-LOC\n站,I-ORG,O\n"))
    assert [(e.end, e.label) for e in document.entities] == [(3, "ORG"), (2, "LOC")]
