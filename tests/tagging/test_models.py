"""Predicting and scoring, from Python and from the command line."""

import json
import shutil
import subprocess
import sys
import tracemalloc
from dataclasses import replace
from itertools import accumulate

import pytest
import torch

import lattice
from lattice import LatticeError
from lattice.features.profile import TextProfile
from lattice_train import Tagger, evaluate, tagger
from lattice_train.backend import TorchBackend
from lattice_train.serialization import load_model
from tests.training.small import make_batch

SENTENCE = "李白在北京住了好几年。"


def spans(prediction, shift=0):
    return [(e.start + shift, e.end + shift, e.label) for e in prediction.entities]


def records(result):
    return [json.loads(line) for line in result.stdout.split("\n")[:-1]]


def test_predictions_are_of_the_exact_text(model):
    texts = ["", SENTENCE, " ", "😀用“GPU X200”在北京\u2028第37中学在８号路\x00", "\ud83d北京"]
    predictions = Tagger.load(model)(iter(texts))
    assert [prediction.text for prediction in predictions] == texts
    assert "北京" in [entity.text for entity in predictions[1].entities]
    for prediction in predictions:
        assert all(prediction.text[e.start : e.end] == e.text for e in prediction.entities)
        assert all(0 < entity.score <= 1 for entity in prediction.entities)
    assert Tagger.load(model)([]) == []
    html = Tagger.load(model)(["<script>" + SENTENCE])._repr_html_()
    assert "LOC" in html and "<script>" not in html


def test_a_long_document_is_its_sentences_in_any_form(model, dataset):
    tag = Tagger.load(model)
    texts = [document.text for document in dataset.documents("test")]
    offsets = accumulate((len(text) + 1 for text in texts), initial=0)
    apart = [
        span for found, at in zip(tag(texts), offsets, strict=False) for span in spans(found, at)
    ]
    assert len(apart) > 50 and spans(tag("\n".join(texts))) == apart
    assert (
        spans(tag("曾任北方工業大學第３７中學教授"))
        == spans(tag("曾任北方工业大学第37中学教授"))
        != []
    )


def test_the_training_texts_profile_is_stored(model, dataset):
    measured = TextProfile.measure(map(dataset.lattices, dataset.shards("train")))
    assert load_model(model)[0].inputs.profile == measured and measured.edges_in_digits is False


def test_excluded_words_leave_the_models_own_lexicon(model, run, tmp_path):
    (tmp_path / "not.txt").write_text("北京\n", "utf-8")
    lines = f"{SENTENCE}\n他是教授。\n"
    plain = records(run("predict", model, stdin=lines))
    without = records(run("predict", model, "--exclude", tmp_path / "not.txt", stdin=lines))
    assert plain[0] != without[0] and plain[1] == without[1]


def test_a_document_of_a_million_characters(model, monkeypatch):
    score, scored = TorchBackend.scores, {}

    def once_for_each_distinct_batch(backend, lattices, batches):
        for chosen in batches:
            if (key := tuple(lattices.texts.take(chosen).strings())) not in scored:
                [scored[key]] = score(backend, lattices, [chosen])
            yield scored[key]

    monkeypatch.setattr(TorchBackend, "scores", once_for_each_distinct_batch)
    text = (SENTENCE + "。" * 9) * 50_000
    found = Tagger.load(model)(text)
    assert found.text == text and found.entities[-1].start > len(text) - 300


@torch.no_grad()
def test_a_word_that_training_never_matched_brings_its_vector(model, dataset):
    spec, network = load_model(model)
    trained = {word.word for sample in dataset.samples("train") for word in sample.words}
    word = next(w.word for s in dataset.samples("test") for w in s.words if w.word not in trained)
    batch = make_batch(spec, spec.inputs.lattices([word]))
    [vector] = dataset.lexicon.vectors(dataset.lexicon.rows([word]))
    assert batch.words.vectors[0, 0].tolist() == vector.tolist()
    negated = replace(batch, words=replace(batch.words, vectors=-batch.words.vectors))
    assert not torch.allclose(network.logits(batch), network.logits(negated))


def test_added_words_are_matched_and_leave_other_text_alone(model, run, tmp_path):
    (tmp_path / "new.txt").write_text("澄溪研究院\n", "utf-8")
    lines = f"{SENTENCE}\n他在澄溪研究院工作。\n"
    plain = records(run("predict", model, stdin=lines))
    extended = records(run("predict", model, "--gaz", tmp_path / "new.txt", stdin=lines))
    assert plain[0] == extended[0] and plain[1] != extended[1]
    assert "澄溪研究院" not in Tagger.load(model).lexicon


def test_an_added_file_counts_as_the_list_that_the_model_learned_from(prebuilt, tmp_path):
    spec, _ = load_model(prebuilt.path.parent / "flat")
    (tmp_path / "new.txt").write_text("澄溪\n", "utf-8")
    inputs = replace(spec.inputs, lexicon=spec.inputs.lexicon.extended(tmp_path / "new.txt"))
    features = make_batch(replace(spec, inputs=inputs), inputs.lattices(["澄溪"])).features[0]
    assert [source.has_vectors for source in spec.inputs.sources] == [True, False]
    assert features[:, -3:-1].tolist() == [[0, 1]]


def test_predict_gives_a_line_for_each_line_and_passes_ids_on(model, dataset, run, tmp_path):
    found = records(run("predict", model, stdin=f"{SENTENCE}\r\n\n北京\u2028大学"))
    assert [record["text"] for record in found] == [SENTENCE, "", "北京\u2028大学"]
    assert list(found[0]["entities"][0]) == ["start", "end", "label", "text", "score"]
    path = tmp_path / "in.jsonl"
    path.write_bytes(f'{{"id": 0, "text": "{SENTENCE}"}}\n{{"text": ""}}\n'.encode("gbk"))
    assert records(run("predict", model, path, "--encoding=gbk")) == [
        {"id": 0} | found[0],
        found[1],
    ]
    texts = [
        record["text"] for record in records(run("predict", model, dataset.path, "--split=dev"))
    ]
    assert texts == [document.text for document in dataset.documents("dev")]


@pytest.mark.parametrize("form", ["json", "columns"])
def test_predictions_read_back_as_a_perfect_score(form, model, dataset, run, tmp_path):
    written = run("predict", model, dataset.path, "--output-format", form).stdout
    (tmp_path / "out").write_text(written, "utf-8")
    scores = json.loads(run("evaluate", model, tmp_path / "out", "--json").stdout)
    assert (scores["f1"], scores["sentence_accuracy"]) == (1, 1)


def test_uers_form(model, run):
    lines = run("predict", model, "--output-format=uer", stdin=SENTENCE).stdout.split("\n")
    assert lines[0] == "pred_label" and lines[1].split()[3:5] == ["B-LOC", "I-LOC"]
    assert len(lines[1].split()) == len(SENTENCE)


def test_predict_answers_each_line_of_a_pipe_before_the_next_arrives(model):
    command = [sys.executable, "-X", "importtime", "-m", "lattice_cli", "predict", model]
    with (model.parent / "imports").open("w+") as imports:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": imports}
        with subprocess.Popen(command, encoding="utf-8", bufsize=1, **pipes) as process:
            for text in (SENTENCE, "北京"):
                process.stdin.write(text + "\n")
                assert json.loads(process.stdout.readline())["text"] == text
        imports.seek(0)
        modules = {line.rpartition("|")[2].strip() for line in imports}
    assert process.returncode == 0
    assert "torch" in modules and not modules & {"gensim", "pygtrie", "lattice_train.training"}


def test_scoring_streams(model, monkeypatch, fixtures, tmp_path):
    monkeypatch.setattr("lattice.corpus.documents.CHUNK", 2000)
    monkeypatch.setattr("lattice.corpus.reading._PART_BYTES", 8000)
    held, tag = [], tagger.Tagger._tag

    def watched(self, texts):
        held.append(tracemalloc.get_traced_memory()[0])
        return tag(self, texts)

    (tmp_path / "big.bmes").write_bytes((fixtures / "corpus" / "train.bmes").read_bytes() * 8)
    monkeypatch.setattr(tagger.Tagger, "_tag", watched)
    tracemalloc.start()
    try:
        evaluate(model, tmp_path / "big.bmes")
    finally:
        tracemalloc.stop()
    assert len(held) > 20 and held[-1] - held[5] < 300_000


def test_evaluate_is_the_same_on_a_file_and_on_any_dataset_of_it(model, fixtures, run, tmp_path):
    file = fixtures / "corpus" / "test.bmes"
    other = lattice.build(test=file, gaz=fixtures / "terms.txt", output=tmp_path / "d", max_chars=7)
    scores = json.loads(run("evaluate", model, file, "--json").stdout)
    assert list(scores) == ["precision", "recall", "f1", "sentence_accuracy", "labels"]
    assert evaluate(model, other) == scores and scores["f1"] > 0.6
    table = run("evaluate", model, other.path, "--html", tmp_path / "page.html").stdout
    assert f"{100 * scores['f1']:.2f}" in table
    assert "TITLE" in (tmp_path / "page.html").read_text("utf-8")


def test_a_corpus_folder_is_scored_on_one_split(model, fixtures, tmp_path):
    corpus = shutil.copytree(fixtures / "corpus", tmp_path / "corpus")
    dev, test = (evaluate(model, corpus / f"{name}.bmes") for name in ("dev", "test"))
    archive = shutil.make_archive(tmp_path / "all", "zip", corpus)
    assert evaluate(model, corpus) == evaluate(model, archive)
    assert evaluate(model, corpus).items() >= test.items() and test != dev
    assert evaluate(model, corpus, split="dev").items() >= dev.items()
    (corpus / "test.bmes").write_text(SENTENCE, "utf-8")
    assert evaluate(model, corpus).items() >= dev.items()


def test_nested_and_unknown_gold_counts_as_missed(model, run, tmp_path):
    found = spans(Tagger.load(model)(SENTENCE))
    gold = [*found, (3, 4, "LOC"), (0, 1, "NEW")]
    lines = [{"text": SENTENCE, "label": gold}, {"text": "北京"}]
    (tmp_path / "gold.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    result = run("evaluate", model, tmp_path / "gold.jsonl", "--json")
    scores = json.loads(result.stdout)
    assert (scores["precision"], scores["recall"]) == (1, len(found) / len(gold))
    assert "the labels NEW" in result.stderr and "not scored: 1" in result.stderr


def test_wrong_arguments_are_explained(model, dataset, run, tmp_path):
    text = tmp_path / "raw.txt"
    text.write_text(SENTENCE, "utf-8")
    for arguments, message in [
        (("evaluate", model, text), "no labelled document"),
        (("evaluate", model, text, "--split=dev"), "not a dataset"),
        (("evaluate", model, dataset.path, "--html", text), "--overwrite"),
        (("evaluate", dataset.path, model), "not a model"),
        (("predict", tmp_path / "nowhere"), "no such folder"),
        (("predict", model, SENTENCE), SENTENCE),
        (("train", model, "-o", tmp_path / "m"), "not a dataset"),
    ]:
        assert message in run(*arguments, code=1).stderr


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("model.safetensors", lambda data: data[:-4] + b"oops", "model.safetensors: damaged"),
        ("model.json", lambda data: data[:50], "model.json: damaged"),
        ("model.json", lambda data: data.replace(b'"width": 32', b'"width": 64'), "describe"),
        ("model.json", lambda data: data.replace(b'"labels"', b'"tables"'), "labels is"),
    ],
)
def test_a_damaged_model_is_named(name, damage, message, model, tmp_path):
    copy = shutil.copytree(model, tmp_path / "m")
    (copy / name).write_bytes(damage((copy / name).read_bytes()))
    with pytest.raises(LatticeError, match=message):
        Tagger.load(copy)
