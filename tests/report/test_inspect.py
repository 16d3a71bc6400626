import json
import re
import subprocess
import sys
import unicodedata

import pytest

import lattice
from lattice import LatticeError
from lattice_cli.main import cli

WORDS = ("重庆", "重庆人", "人和药店", "药店", "人")


def objects(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def width(text, ambiguous=1):
    widths = {"W": 2, "F": 2, "A": ambiguous}
    return sum(widths.get(unicodedata.east_asian_width(character), 1) for character in text)


def test_a_sample_is_drawn_with_its_entities_and_words(run, make_dataset):
    data = make_dataset(WORDS, train=[("重庆人和药店", [(0, 2, "LOC"), (2, 6, "ORG")])])
    assert run("inspect", data.path).stdout.splitlines() == [
        "train 0  6 characters, 4 words",
        "head tail  id/label  0         5",
        "                     重庆人和药店",
        "   0    1       LOC  重庆",
        "   2    5       ORG  . . 人和药店",
        "   0    2     21129  重庆人",
        "   0    1     21130  重庆",
        "   2    5     21131  . . 人和药店",
        "   4    5     21132  . . . . 药店",
        "",
    ]


def test_json_of_a_dataset(run, make_dataset):
    data = make_dataset(WORDS, train=[("去重庆", [(1, 3, "LOC")])])
    assert run("inspect", data.path, "--json").stdout == (
        '{"text": "去重庆", "doc": 0, "offset": 0, '
        '"words": [{"word": "重庆", "head": 1, "tail": 2, "id": 21129}], '
        '"entities": [{"start": 1, "end": 3, "label": "LOC", "text": "重庆"}]}\n'
    )


@pytest.mark.parametrize("ambiguous", [1, 2])
def test_words_line_up_however_wide_the_terminal_draws_quotes(run, word_list, ambiguous):
    text = "用“GPU Ｘ200”…😀在合肥"
    _, _, sentence, *rows, _ = run(
        "inspect", "--gaz", word_list("GPU", "合肥", "200"), text
    ).stdout.splitlines()
    for row, word in zip(rows, ["GPU", "200", "合肥"], strict=True):
        assert row.endswith(word)
        before = sentence[: sentence.index(word)]
        assert width(row.removesuffix(word), ambiguous) == width(before, ambiguous)


def test_a_long_sentence_wraps_and_loses_no_word(run, word_list, monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    text = "重庆人和药店，" * 20
    lines = run("inspect", "--gaz", word_list(*WORDS), text).stdout.splitlines()
    assert max(map(width, lines)) <= 40
    assert "".join(line.strip() for line in lines if line.startswith(" " * 11)) == text
    rows = [re.fullmatch(r" *(\d+) +(\d+)  [. ]*(.+)", line) for line in lines[1:]]
    found = [(int(row[1]), int(row[2]), row[3]) for row in rows if row]
    assert len(found) == 80
    assert all(text[head : tail + 1] == word for head, tail, word in found)


def test_a_word_wider_than_the_line_is_marked_where_it_goes_on(run, word_list, monkeypatch):
    monkeypatch.setenv("COLUMNS", "30")
    text = "一二三四五六七八九十百千"
    lines = run("inspect", "--gaz", word_list(text), text).stdout.splitlines()
    assert [lines[3], lines[6]] == ["   0   11  一二三四五六七八九›", "   0   11 ‹十百千"]


def test_text_and_labels_cannot_steer_the_terminal(run, make_dataset):
    data = make_dataset(WORDS, train=[("[red]\x1b[2J\n重庆", [(10, 12, "[/b]\x07")])])
    for command in ("inspect", "check"):
        output = run(command, data.path).stdout
        assert "[/b]\\x07" in output
        assert not {"\x1b", "\x07"} & set(output)
    lines = run("inspect", data.path).stdout.splitlines()
    assert lines[2].endswith("[red]\\x1b[2J\\n重庆")
    assert width(lines[2]) == width(lines[3]) == width(lines[4])


def test_colour_changes_nothing_else(run, demo, monkeypatch):
    plain = run("inspect", demo.path, "--limit", 3).stdout
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    coloured = run("inspect", demo.path, "--limit", 3).stdout
    assert coloured != plain == re.sub(r"\x1b\[\d+m", "", coloured)


def test_choices_equal_filtering_every_sample(run, demo, sharded):
    splits = {name: [sample.to_dict() for sample in demo.samples(name)] for name in demo.splits}
    every = [sample for samples in splits.values() for sample in samples]
    with_word = [sample for sample in every if "大学" in sample["text"]]
    for options, expected in [
        ([], every),
        (["--limit", 3], every[:3]),
        (["--limit", 0], []),
        (["--split", "dev"], splits["dev"]),
        (["--index", 7], [splits["train"][7]]),
        (["--split", "test", "--index", 79], [splits["test"][79]]),
        (["--grep", "大学"], with_word),
        (["--grep", "大学", "--limit", 2], with_word[:2]),
    ]:
        assert objects(run("inspect", sharded.path, "--json", *options)) == expected


def test_only_the_shards_that_are_needed_are_read(make_dataset):
    data = make_dataset(WORDS, train=[("重庆", [(0, 2, "LOC")])], dev=[("药店", [(0, 2, "ORG")])])
    data.shards("dev")[0].path.unlink()
    assert [sample.text for sample in lattice.inspect(data.path, limit=1)] == ["重庆"]
    with pytest.raises(LatticeError, match="part-00000"):
        list(lattice.inspect(data.path))


def test_windows_say_where_they_lie_and_may_cut_an_entity(run, make_dataset):
    data = make_dataset(WORDS, train=[("重庆人和药店", [(0, 6, "ORG")])], max_chars=4)
    lines = run("inspect", data.path).stdout.splitlines()
    assert lines[3] == "   0    5       ORG  重庆人和›"
    assert "train 1 (doc 0, offset 4)  2 characters, 1 word" in lines


def test_texts_come_from_arguments_or_standard_input(run, word_list):
    gaz = word_list(*WORDS)
    given = run("inspect", "--gaz", gaz, "--json", "重庆人", "a药店")
    piped = run("inspect", "--gaz", gaz, "--json", stdin="重庆人\r\n\na药店")
    assert objects(given) == objects(piped)
    assert objects(given)[1] == {
        "text": "a药店",
        "doc": 1,
        "offset": 0,
        "words": [{"word": "药店", "head": 1, "tail": 2, "id": None}],
        "entities": [],
    }


def test_a_corpus_is_shown_as_build_would_see_it(run, fixtures, demo, tmp_path):
    corpus = tmp_path / "dev.txt"
    corpus.write_text((fixtures / "corpus/dev.bmes").read_text("utf-8"), "gb18030")
    expected = [sample.to_dict() for sample in demo.samples("dev")]
    for word in (word for sample in expected for word in sample["words"]):
        word["id"] = None
    assert objects(run("inspect", "--gaz", fixtures / "vectors.vec", corpus, "--json")) == expected


def test_a_dataset_can_be_matched_with_another_lexicon(run, make_dataset, tmp_path):
    data = make_dataset(WORDS, train=[("重庆人和药店", [(2, 6, "ORG")])])
    (other := tmp_path / "other.txt").write_text("人和\n", "utf-8")
    (found,) = objects(run("inspect", "--gaz", other, data.path, "--json"))
    assert [word["word"] for word in found["words"]] == ["人和"]
    assert found["entities"][0]["text"] == "人和药店"


def test_a_text_longer_than_any_file_name_is_matched_whole(run, word_list):
    (found,) = objects(run("inspect", "--gaz", word_list("哈哈"), "--json", "哈" * 5000))
    assert len(found["words"]) == 4999


def test_folding_options_reach_the_lexicon(run, word_list):
    (found,) = objects(run("inspect", "--gaz", word_list("gpu"), "--lowercase", "--json", "GPU"))
    assert [word["word"] for word in found["words"]] == ["GPU"]


@pytest.mark.parametrize(
    ("options", "code", "message"),
    [
        (["--index", 402], 1, "there is no sample 402: train has 402"),
        (["--split", "valid"], 1, "It has train, dev, test"),
        (["--json", "--html", "page.html"], 2, "not both"),
        (["--lowercase"], 2, "--lowercase needs --gaz"),
        (["重庆"], 2, "Give one dataset folder"),
        (["--grep", "无此句"], 0, "No sample holds 无此句"),
    ],
)
def test_what_cannot_be_shown_is_explained(run, demo, options, code, message):
    result = run("inspect", demo.path, *options, code=code)
    assert message in result.stderr
    assert not result.stdout


@pytest.mark.parametrize("given", ["重庆人", "哈" * 500, __file__], ids=["text", "long", "file"])
def test_a_text_or_corpus_needs_a_lexicon(run, given):
    assert "--gaz FILE to match texts" in run("inspect", given, code=1).stderr


def test_a_misspelt_file_name_is_pointed_out(run, word_list):
    result = run("inspect", "--gaz", word_list(*WORDS), "corpus/dev.bmse", "重庆.药店")
    assert result.stderr.count("Warning") == 1
    assert "There is no file corpus/dev.bmse" in result.stderr


def test_a_page_replaces_only_itself_unless_told_to(run, word_list, tmp_path):
    gaz, page = word_list(*WORDS), tmp_path / "new/page"
    (corpus := tmp_path / "texts.txt").write_text("重庆", "utf-8")
    for read in (gaz, corpus):
        said = run("inspect", "--gaz", gaz, corpus, "--html", read, "--overwrite", code=1).stderr
        assert "would replace a file that is read" in said
    for text in ("重庆", "药店"):
        run("inspect", "--gaz", gaz, "--html", page, text)
    printed = run("inspect", "--gaz", gaz, "--html", "-", "药店").stdout
    assert page.read_text("utf-8") == printed

    page.write_text(edited := printed + "<p>My notes</p>", "utf-8")
    assert "--overwrite" in run("inspect", "--gaz", gaz, "--html", page, "药店", code=1).stderr
    assert page.read_text("utf-8") == edited
    run("inspect", "--gaz", gaz, "--html", page, "药店", "--overwrite")
    assert page.read_text("utf-8") == printed
    assert "needs --html" in run("inspect", "--gaz", gaz, "药店", "--overwrite", code=2).stderr


def test_a_terminal_gets_the_first_samples_only(demo, capsys, caplog, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    cli.main(["inspect", str(demo.path)], standalone_mode=False)
    assert re.findall(r"train (\d+)", capsys.readouterr().out) == list(map(str, range(20)))
    assert "--limit N shows more" in caplog.text


def test_in_python_a_string_is_one_text(word_list):
    lexicon = lattice.Lexicon.open(word_list(*WORDS))
    (sample,) = lattice.inspect("重庆人", lexicon=lexicon)
    assert sample.words == (("重庆人", 0, 2, None, ()), ("重庆", 0, 1, None, ()))
    assert [s.text for s in lattice.inspect(["重庆", "药店"], lexicon=lexicon, index=1)] == ["药店"]
    with pytest.raises(LatticeError, match="no lexicon"):
        lattice.inspect(["重庆"])
    with pytest.raises(LatticeError, match="only a dataset has splits"):
        lattice.inspect("重庆", lexicon=lexicon, split="dev")


def test_no_heavy_library_is_loaded(demo, fixtures, tmp_path):
    commands = [
        ["inspect", demo.path, "--limit", "1"],
        ["inspect", demo.path, "--grep", "大学", "--html", tmp_path / "page.html"],
        ["inspect", "--gaz", fixtures / "vectors.vec", "重庆人和药店"],
        ["check", demo.path],
        ["check", fixtures.parent / "tests/stored/v1/bert-flat"],
    ]
    program = f"""
import sys
from lattice_cli.main import cli
for command in {[list(map(str, command)) for command in commands]!a}:
    cli.main(command, standalone_mode=False)
sys.exit(sorted({{"torch", "gensim", "numba", "pandas"}} & set(sys.modules)) or 0)
"""
    done = subprocess.run([sys.executable, "-Xutf8", "-c", program], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


def test_corpus_options_do_nothing_to_a_text(run, fixtures):
    given = "inspect", "--gaz", fixtures / "terms.txt", "--encoding", "utf-8", "--limit", 1, "重庆"
    assert "--encoding has no effect" in run(*given).stderr
    assert "no effect" not in run(*given, fixtures / "corpus/dev.bmes").stderr
