"""Learning from teachers: their probabilities, the soft losses, the cache, and whole runs."""

import gzip
import json
import shutil
from collections import Counter
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import lattice
import lattice_train
from lattice import LatticeError
from lattice.corpus.documents import Spans
from lattice.corpus.options import ReadOptions
from lattice.dataset.lattices import Lattices
from lattice.io.cache import cache_folder, trim
from lattice.texts import Texts, bounds_of
from lattice_train import Tagger, evaluate, train
from lattice_train.nn.decoders.crf import CRFDecoder
from lattice_train.nn.decoders.tags import SoftmaxDecoder, tag_marginals
from lattice_train.nn.kernels.crf import on_host
from lattice_train.training.data import raw_text
from lattice_train.training.data.loader import TrainLoader
from lattice_train.training.data.raw_text import RawText, ScoredTexts
from lattice_train.training.distributed import Process
from lattice_train.training.objectives import teachers
from lattice_train.training.objectives.distillation import Distillation, RawLoader
from lattice_train.training.objectives.teachers import ModelTeacher, Teachers
from tests.training.small import NARROW, changes, stopped_after, untrained, weights
from tests.training.test_decoders import ENTITY, LETTERS, path_scores, paths, problems, spelled

CPU = Process(torch.device("cpu"))
QUICK = {"epochs": 1, "device": "cpu", "settings": NARROW}


def entities_of(path):
    return [(*found.span(), int(found[0].islower())) for found in ENTITY.finditer(spelled(path))]


def taught(lengths, samples):
    """Samples of these lengths, each with a dict from (start, end, label) to a probability."""
    rows = np.array([span for sample in samples for span in sample], int).reshape(-1, 3)
    spans = Spans(bounds_of(np.array(list(map(len, samples)))), *rows.T, ("A", "B"))
    given = np.array([p for sample in samples for p in sample.values()], np.float32)
    texts = Texts.of(["字" * n for n in lengths])
    return Lattices(texts, *[None] * 6, entities=spans, probabilities=given)


def span_probabilities(chances, n):
    total = Counter()
    for path, chance in zip(paths(n).tolist(), chances.tolist(), strict=True):
        total.update(dict.fromkeys(entities_of(path), chance))
    return total


@settings(max_examples=25)
@given(problems, st.booleans())
def test_candidates_are_sums_over_every_path(problem, barring):
    crf, emissions, lengths = problem
    allowed = (torch.rand(emissions.shape) < 0.8 if barring else emissions == emissions).numpy()
    allowed[..., 0] = True
    found = on_host(emissions, lengths, *crf()).candidates(allowed if barring else None, 0.01)
    expected = {}
    for sample, n in enumerate(lengths.tolist()):
        own = emissions[sample, :n].masked_fill(~torch.tensor(allowed[sample, :n]), -torch.inf)
        spans = span_probabilities(path_scores(crf, own).softmax(0), n)
        expected |= {(sample, *span): p for span, p in spans.items() if p >= 0.01}
    assert len(found.score) == len(expected)
    got = dict(zip(zip(*found[:4], strict=True), found.score, strict=True))
    assert got == pytest.approx(expected, abs=1e-6)


@settings(max_examples=15)
@given(problems, st.booleans())
def test_the_soft_loss_is_the_cross_entropy_over_every_path(problem, is_crf):
    """The teacher's tags are independent, but for being well formed."""
    crf, emissions, lengths = problem
    decoder = (CRFDecoder if is_crf else SoftmaxDecoder)(4, 2, 0)
    decoder.crf, expected, samples = crf, 0, []
    for sample, n in enumerate(lengths.tolist()):
        tags, own = paths(n), emissions[sample, :n]
        chances = (2 * torch.randn(n, len(LETTERS)))[torch.arange(n), tags].sum(1).softmax(0)
        alone = own.log_softmax(1)[torch.arange(n), tags].sum(1)
        expected -= (chances * (path_scores(crf, own).log_softmax(0) if is_crf else alone)).sum()
        samples.append(span_probabilities(chances, n))
    targets = decoder.targets(taught(lengths.tolist(), samples), emissions.shape[1])
    loss = decoder.loss(emissions, lengths, {k: torch.tensor(v) for k, v in targets.items()})
    slack = 5e-3 * float(emissions.detach().abs().max())  # the targets travel in float16
    torch.testing.assert_close(loss, expected.float(), atol=slack, rtol=2e-3)
    inputs = [emissions, *crf.parameters()] if is_crf else [emissions]
    gradients = torch.autograd.grad(loss, inputs), torch.autograd.grad(expected, inputs)
    torch.testing.assert_close(*gradients, atol=5e-3, rtol=0)


def test_a_nested_entity_gets_what_the_outer_one_leaves():
    nested = {(0, 3, 0): 0.75, (0, 2, 1): 1.0, (3, 4, 0): 0.9, (3, 4, 1): 0.9}
    expected = np.zeros((1, 5, 8))
    expected[0, [0, 1, 2], [0, 1, 2]] = 0.75
    expected[0, [0, 1], [4, 6]] = 0.25
    expected[0, 3, [3, 7]] = 0.5
    np.testing.assert_allclose(tag_marginals(taught([4], [nested]), 5), expected, atol=1e-6)


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch, tmp_path):
    monkeypatch.setattr(raw_text, "_LEAST", 200)
    monkeypatch.setattr(raw_text, "_SPREAD", 200)
    monkeypatch.setenv("LATTICE_CACHE", str(tmp_path / "cache"))


@pytest.fixture(scope="module")
def texts(dataset):
    return [document.text for document in dataset.documents("train")]


def written(path, texts):
    path.write_text("".join(f"{text}\n" for text in texts), "utf-8")
    return path


@pytest.fixture
def raw(texts, tmp_path):
    return written(tmp_path / "raw.txt", texts[:60])


@pytest.fixture(scope="module")
def few(dataset, fixtures, tmp_path_factory):
    """A dataset with the same labels and dev split, and very little gold."""
    folder, documents = tmp_path_factory.mktemp("few"), list(dataset.documents("train"))
    firsts = {e.label: each for each in documents[::-1] for e in each.entities}.values()
    for name, own in (("train", firsts), ("dev", dataset.documents("dev"))):
        rows = (
            {"text": d.text, "label": [[e.start, e.end, e.label] for e in d.entities]} for d in own
        )
        written(folder / f"{name}.jsonl", map(json.dumps, rows))
    return lattice.build(folder, gaz=fixtures / "vectors.vec", output=folder / "data")


@pytest.fixture
def tagged(monkeypatch):
    """The texts that teachers are asked to tag."""
    asked, make = [], teachers._rows

    def listening(tagger, texts, labels):
        asked.extend(texts)
        return make(tagger, texts, labels)

    monkeypatch.setattr(teachers, "_rows", listening)
    return asked


@pytest.mark.parametrize("decoder", ["crf", "span", "joint"])
def test_a_student_learns_what_only_its_teacher_knows(decoder, few, model, texts, tmp_path):
    options = {"device": "cpu", "settings": NARROW | {"rate": 0.02, "decoder": decoder}}
    options["settings"] |= {"batch_size": 16, "gold_share": 0}
    alone = train(few, tmp_path / "alone", epochs=4, **options)
    raw = written(tmp_path / "raw.txt", texts)
    best = train(few, tmp_path / "m", epochs=4, teacher=model, unlabelled=raw, **options)
    assert best["dev_f1"] > max(alone["dev_f1"] + 0.2, evaluate(model, few)["f1"] - 0.2)


def test_long_texts_reach_the_student_with_each_span_in_its_place(dataset, model, texts, tmp_path):
    long = ["", texts[0], "  " + " ".join(texts[1:9]), "".join(texts[9:40]).replace("。", "，")]
    rows = [json.dumps({"text": text}) for text in [*long, "甲。\n" + texts[41]]]
    raw = RawText([written(tmp_path / "raw.jsonl", rows)], ReadOptions())
    spec, _, _ = untrained(dataset, **NARROW)
    spec = replace(spec, inputs=replace(spec.inputs, max_chars=60))
    loader = RawLoader(raw, Teachers([model], CPU), spec, ScoredTexts([texts[0]]))
    found = Counter()
    for step in loader.steps(0, 0, 1, None):
        samples = step.batches[0].data.lattices
        spans, strings = samples.entities, samples.texts.strings()
        owners = np.arange(len(samples)).repeat(np.diff(spans.bounds))
        for i in np.flatnonzero(samples.probabilities > 0.6):
            found[
                strings[owners[i]][spans.start[i] : spans.end[i]], spans.labels[spans.label[i]]
            ] += 1
    predicted = Tagger.load(model)([*long[2:], "甲。\n" + texts[41]])
    sure = Counter((e.text, e.label) for each in predicted for e in each.entities if e.score > 0.6)
    assert found <= sure and found.total() >= 0.9 * sure.total() > 20
    assert raw.count == 4


def test_teachers_are_averaged_and_each_tags_a_text_once(few, model, texts, tagged, tmp_path):
    def teach(own, *folders):
        raw = RawText([written(tmp_path / "raw.txt", own)], ReadOptions())
        group = Teachers(folders, CPU)
        tagged.clear()
        for teacher in group.models:
            teacher.tag(raw)
        rows = group.candidates(raw, raw.chunks[0], few.entity_types("train"))
        return {row[:3]: row[3] for row in rows.tolist()}

    train(few, other := tmp_path / "other", **QUICK)
    first = teach(texts[:100], model)
    assert tagged == texts[:100]
    both = teach(texts[:100], model, other)
    assert tagged == texts[:100]
    second = teach(texts[:100], other)
    assert not tagged and first.keys() != second.keys()
    mean = {span: (first.get(span, 0) + second.get(span, 0)) / 2 for span in first | second}
    assert both == pytest.approx(mean)
    teach(["新的一行。", *texts[:110]], model)
    assert {*texts[100:110]} <= {*tagged} and texts[70] not in tagged

    for file in cache_folder().glob("teachers/*/*.npy"):
        file.write_bytes(file.read_bytes()[:-1])
    assert teach(texts[:100], model) == first and tagged == texts[:100]


def test_an_exported_teacher_says_what_the_trained_one_does(few, model, raw, tmp_path, caplog):
    pytest.importorskip("onnxruntime")
    always = written(tmp_path / "always.csv", ["词语,类别", "的,NEW"])
    lattice_train.export(model, tmp_path / "exported", always=always)
    caplog.clear()
    text = RawText([raw], ReadOptions())
    trained, exported = (
        ModelTeacher(folder, CPU).candidates(text, text.chunks[0]).tolist()
        for folder in (model, tmp_path / "exported")
    )
    sure = {row[:3]: row[3] for row in trained if row[3] > 0.02}
    assert len(sure) > 10
    assert {row[:3]: row[3] for row in exported if row[:3] in sure} == pytest.approx(sure, abs=0.01)
    assert "not its built-in rules" in caplog.text and "NEW" not in caplog.text


def test_a_cache_that_cannot_be_written_is_named(few, model, raw, monkeypatch):
    monkeypatch.setenv("LATTICE_CACHE", str(raw / "cache"))
    text = RawText([raw], ReadOptions())
    with pytest.raises(LatticeError, match="Set LATTICE_CACHE"):
        ModelTeacher(model, CPU).candidates(text, text.chunks[0])


def test_reading_options_warn_if_the_raw_text_is_only_datasets(few, raw, caplog):
    RawText([few.path, raw], ReadOptions(encoding="utf-8"))
    assert "no effect" not in caplog.text
    RawText([few.path], ReadOptions(encoding="utf-8"))
    assert "encoding= has no effect on a dataset" in caplog.text


def test_the_cache_limit_covers_teachers(few, model, raw, tmp_path, monkeypatch):
    teacher = ModelTeacher(model, CPU)
    monkeypatch.setenv("LATTICE_CACHE_LIMIT", "0MB")
    teacher.tag(RawText([raw], ReadOptions()))
    assert any(cache_folder().glob("teachers/*/*.npy"))
    del teacher
    trim()
    assert not any(cache_folder().glob("teachers/*"))


def test_a_run_resumes_exactly_and_notices_changes(few, model, raw, run, tagged, tmp_path):
    teacher, output = shutil.copytree(model, tmp_path / "teacher"), tmp_path / "m"
    flags = [f"--set={key}={value}" for key, value in NARROW.items()]
    flags += ["--epochs=2", "--device=cpu", "--teacher", teacher, "--unlabelled", raw]

    with stopped_after(2, "Tagging with"):
        assert "--resume" in run("train", few.path, "-o", output, *flags, code=1).stderr
    begun, text = len(tagged), raw.read_text("utf-8")
    with stopped_after(3):
        assert "--resume" in run("train", few.path, "-o", output, "--resume", code=1).stderr
    assert tagged[begun] != tagged[0] and tagged[-1] == text.split()[-1]

    for name, file in (("unlabelled", raw), ("teacher", teacher / "model.json")):
        before = file.read_bytes()
        file.write_bytes(before + (b" " if name == "teacher" else b"more"))
        refused = run("train", few.path, "-o", output, "--resume", code=1)
        assert f"differs in {name}" in refused.stderr
        file.write_bytes(before)
    run("train", few.path, "-o", output, "--resume")
    run("train", few.path, "-o", tmp_path / "whole", *flags)
    assert weights(output) == weights(tmp_path / "whole")
    assert "already finished" in run("train", few.path, "-o", output, "--resume", *flags).stderr
    record = json.loads((output / "model.json").read_text("utf-8"))
    assert record["settings"]["teacher"] == [str(teacher)]
    assert record["training"]["teachers"] == [ModelTeacher(model, CPU).fingerprint]


def test_ranks_share_every_step_and_the_gold_is_spread(few, model, raw):
    spec, student, gold = untrained(few, **NARROW, batch_size=4, gold_share=0.5)
    loader = RawLoader(RawText([raw], ReadOptions()), Teachers([model], CPU), spec, ScoredTexts([]))

    def batches(rank, count):
        context = Process(CPU.device, rank, count)
        objective = Distillation(spec, student, gold, context, loader)
        steps = list(objective.steps(1))
        assert sum(step.samples for step in steps) == objective.samples
        return [step.batches[0] for step in steps]

    alone, first, second = batches(0, 1), batches(0, 2), batches(1, 2)
    assert len(first) == len(second)
    assert sorted(b.seed for b in first + second if b.weight) == sorted(b.seed for b in alone)
    for half in (alone[: len(alone) // 2], alone[len(alone) // 2 :]):
        parts = [batch.data.lattices for batch in half]
        labelled = sum(len(part) for part in parts if part.probabilities is None)
        assert 0.35 < labelled / sum(map(len, parts)) < 0.65


@pytest.mark.parametrize(
    ("recipe", "extra"),
    [("bert-flat", {}), ("nezha-inline", {"decoder": "span"}), ("bilstm", {"decoder": "softmax"})],
)
def test_any_recipe_learns_and_then_teaches(recipe, extra, few, model, raw, tmp_path):
    own = changes(recipe, few, tmp_path) | extra
    taught = {"unlabelled": raw, "epochs": 1, "device": "cpu"}
    train(few, tmp_path / "m", recipe=recipe, settings=own, teacher=model, **taught)
    best = train(few, tmp_path / "next", init=model, teacher=[tmp_path / "m", model], **taught)
    assert best["dev_f1"] > 0.3


@pytest.mark.parametrize("decoder", ["crf", "span"])
def test_a_backbone_teaches_nearly_the_same_in_bfloat16(decoder, few, raw, tmp_path, monkeypatch):
    own = changes("bert-flat", few, tmp_path) | {"decoder": decoder}
    train(few, tmp_path / "m", recipe="bert-flat", settings=own, epochs=8, device="cpu")
    text, said = RawText([raw], ReadOptions()), []
    for precision in ("fp32", "bf16"):
        monkeypatch.setattr(teachers, "quick_precision", lambda _, chosen=precision: chosen)
        monkeypatch.setenv("LATTICE_CACHE", str(tmp_path / precision))
        teacher = ModelTeacher(tmp_path / "m", CPU)
        said.append({row[:3]: row[3] for row in teacher.candidates(text, text.chunks[0]).tolist()})
    exact, quick = said
    likely = {span: p for span, p in exact.items() if p > 0.02}
    assert likely and exact != quick
    assert {span: quick[span] for span in likely} == pytest.approx(likely, abs=0.03)


def test_scored_texts_are_known_in_other_forms_and_inside_longer_ones():
    sentence = "张三于二〇一〇年起任兰州大学化学系教授"
    scored = ScoredTexts([f"{sentence}。好的。", "iPhone 6，不错"])
    assert all(text in scored for text in ("ＩＰＨＯＮＥ6,不错\u3000", f"你好！{sentence}。再见"))
    assert not any(text in scored for text in ("好的。", sentence[:-1], "iPhone 7，不错"))


def test_held_out_and_test_texts_are_left_out(fixtures, model, texts, run, tmp_path):
    files = {"train": fixtures / "corpus/train.bmes", "test": fixtures / "corpus/test.bmes"}
    data = lattice.build(**files, gaz=fixtures / "vectors.vec", output=tmp_path / "data")
    held = [each.text for each in TrainLoader(data, untrained(data)[0].settings).dev_documents()]
    scored = [*held[:3], next(data.documents("test")).text]
    table = "\n".join(["编号,内容", *(f"1,{text}" for text in [*scored, "今天下雨。"])])
    (raw := tmp_path / "raw.csv.gz").write_bytes(gzip.compress(table.encode("gb18030")))
    flags = ["--teacher", model, "--unlabelled", raw, "--text-column=内容", "--encoding=gb18030"]
    flags += ["--recipe=bilstm", "--set=width=8", "--epochs=1"]
    assert "1 used, and 4 left out" in run("train", data.path, "-o", tmp_path / "m", *flags).stderr


def test_a_dataset_is_raw_text_and_a_chunk_may_have_nothing_to_teach(few, model, tmp_path):
    """Most chunks of this dataset are dev's, and the other file has no entity."""
    unlabelled = few.path, written(tmp_path / "none.txt", ["。"])
    raw = RawText(unlabelled, ReadOptions())
    assert raw.count == 1 + sum(len(list(few.documents(split))) for split in few.splits)
    assert train(few, tmp_path / "m", teacher=model, unlabelled=unlabelled, **QUICK)["loss"] > 0


def test_what_cannot_teach_is_refused(few, model, raw, tmp_path):
    record = json.loads((model / "model.json").read_text("utf-8"))
    lost, record["labels"][0] = record["labels"][0], "DRUG"
    (other := tmp_path / "other").mkdir()
    (other / "model.json").write_text(json.dumps(record), "utf-8")
    dev = written(tmp_path / "dev.txt", [each.text for each in few.documents("dev")])
    for teacher, unlabelled, message in [
        (other, raw, f"only the teacher has DRUG; only the student has {lost}"),
        (model, (), "has nothing to tag"),
        ((), raw, "unlabelled= needs a teacher="),
        (model, written(tmp_path / "blank.txt", ["", " "]), "blank.txt"),
        (model, dev, "every raw text also stands in dev or test"),
    ]:
        with pytest.raises(LatticeError, match=message):
            train(few, tmp_path / "m", teacher=teacher, unlabelled=unlabelled, **QUICK)
    with pytest.raises(LatticeError, match="would replace its teacher"):
        train(few, model, teacher=model, unlabelled=raw, **QUICK)
    assert not any(tmp_path.glob("*m")) and not any(tmp_path.glob(".m*"))


def test_options_for_raw_text_warn_without_it(few, run, tmp_path):
    flags = "--recipe=bilstm", "--epochs=1", "--encoding=gbk", "--set=gold_share=0.5"
    said = run("train", few.path, "-o", tmp_path / "m", *flags).stderr
    assert "--encoding has no effect" in said and "gold_share has no effect" in said


def test_the_pass_gives_an_estimate(few, model, raw, caplog, monkeypatch):
    monkeypatch.setattr(teachers, "_FIRST_ESTIMATE", 0)
    caplog.set_level("INFO")
    text, advances = RawText([raw], ReadOptions()), []
    with lattice.progress.watching(lambda *_: nullcontext(advances.append)):
        ModelTeacher(model, CPU).tag(text)
    assert caplog.text.count(" to go") == 1
    assert sum(advances) == sum(chunk.characters for chunk in text.chunks)
