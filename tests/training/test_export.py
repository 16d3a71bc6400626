"""An exported model gives what the trained one does, with no torch."""

import json
import logging
import os
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import lattice
import lattice_train
from lattice import LatticeError
from lattice.tagging.manifest import Training
from lattice.tagging.onnx import load_network
from lattice_train import export
from lattice_train.backbones.config import SIZES, Size
from lattice_train.exporting import exporting, graph
from lattice_train.serialization import save_model
from lattice_train.settings import recipe_names
from tests.training.small import NARROW, changes, make_batch, untrained

TEXTS = ["曾任北方工业大学教授，后来在北京的博物馆工作", "😀", "重庆人和药店", "在北京工作" * 18]
MADE = Training("flat", {}, "", None, 1, True)


@pytest.fixture(scope="module")
def rich(fixtures, tmp_path_factory):
    """A dataset with every kind of input: a dictionary, and vectors of characters and bigrams."""
    vectors, output = fixtures / "vectors.vec", tmp_path_factory.mktemp("rich") / "data"
    long = output.with_name("long.txt")  # longer than the words whose positions are kept ready
    long.write_text(f"教授\n工作\n{TEXTS[3][:13]}\n", "utf-8")
    gaz, train = [vectors, fixtures / "dictionary.csv", long], fixtures / "corpus" / "dev.bmes"
    return lattice.build(train=train, gaz=gaz, bigram_vectors=vectors, output=output)


@pytest.fixture(scope="module")
def exported(model, tmp_path_factory):
    export(model, output := tmp_path_factory.mktemp("exported") / "small")
    return output


@pytest.fixture(scope="module")
def texts(dataset):
    return [document.text for document in dataset.documents("dev")][:60] + TEXTS


def shaken(dataset, folder, recipe="flat", **settings):
    """Save a model whose every weight matters, gates and biases too."""
    spec, model, _ = untrained(dataset, recipe, **changes(recipe, dataset, folder) | settings)
    with torch.no_grad():
        for parameter in model.eval().parameters():
            parameter += 0.1 * torch.randn_like(parameter)
    (folder / "model").mkdir()
    save_model(folder / "model", spec, model, MADE)
    return spec, model


def assert_same_logits(spec, model, folder, tolerance):
    network = load_network(folder, (), {})
    for texts in (TEXTS, TEXTS[1:2], TEXTS[1:] * 2):
        with torch.no_grad():
            expected = model.logits(make_batch(spec, spec.inputs.lattices(texts))).numpy()
        found = network.backend.logits(network.inputs.lattices(texts))
        for text, ours, theirs in zip(texts, found, expected, strict=True):
            ours, theirs = (each[: len(text)].clip(-100) for each in (ours, theirs))
            np.testing.assert_allclose(ours, theirs, atol=tolerance)


def assert_same_entities(found, expected, tolerance=0.02):
    """Rounding may tip a near tie, so only one of them need have an entity that is in doubt."""
    assert any(each.entities for each in expected)
    for predictions in zip(found, expected, strict=True):
        ours, theirs = (
            {(e.start, e.end, e.label): e.score for e in p.entities} for p in predictions
        )
        for key, score in (ours | theirs).items():
            if key in ours and key in theirs:
                assert ours[key] == pytest.approx(score, abs=tolerance)
            else:
                assert score < 0.5 + tolerance


@pytest.mark.parametrize(
    ("recipe", "settings"),
    [
        *((recipe, {}) for recipe in recipe_names()),
        ("flat", {"decoder": "span"}),
        ("fast", {"decoder": "span"}),
        ("fast", {"decoder": "joint", "ensemble": 2}),
        ("flat", {"layers": 3, "decoder": "softmax", "char_vectors": False}),
        ("flat", {"lexicon": False, "decoder": "span", "layers": 2}),
        ("flat-paper", {"layers": 2, "width": 64}),
    ],
    ids=str,
)
def test_every_recipe_gives_torchs_logits(recipe, settings, rich, tmp_path):
    spec, model = shaken(rich, tmp_path, recipe, **settings)
    export(tmp_path / "model", tmp_path / "out")
    assert_same_logits(spec, model, tmp_path / "out", 0.06)


def test_int8_is_smaller_and_blind_to_neighbours(rich, tmp_path, monkeypatch):
    monkeypatch.setitem(SIZES, "tiny", Size(32, 64, 2, 1))
    monkeypatch.setattr(graph, "_INTEGER_FROM", 32)
    monkeypatch.setattr(graph, "_FEW_ROWS", 100)  # so that long tables are left narrow
    spec, model = shaken(rich, tmp_path, "nezha-flat", backbone="", size="tiny", bigram_width=8)
    sizes = []
    for int8 in (False, True):
        export(tmp_path / "model", tmp_path / "out", int8=int8)
        sizes.append((tmp_path / "out" / "network.onnx").stat().st_size)
    assert sizes[1] < 0.7 * sizes[0]
    assert_same_logits(spec, model, tmp_path / "out", 0.3)
    network = load_network(tmp_path / "out", (), {})
    together, alone = (network.backend.logits(network.inputs.lattices(TEXTS[:n])) for n in (4, 1))
    np.testing.assert_allclose(together[0, : len(TEXTS[0])], alone[0], atol=1e-3)


def test_the_same_entities_through_every_command(model, exported, dataset, texts, run):
    trained, small = lattice_train.Tagger.load(model, device="cpu"), lattice.Tagger.load(exported)
    long = "".join(texts)
    assert_same_entities(small([*texts, "", long]), trained([*texts, "", long]))
    assert small.labels == trained.labels
    assert small.least_sure(texts, 1) == trained.least_sure(texts, 1)
    [first, second] = lattice_train.compare(dataset, [model, exported], split="dev")["models"]
    assert (second["kind"], second["f1"]) == ("model", pytest.approx(first["f1"], abs=0.01))
    scores = json.loads(run("evaluate", exported, dataset.path, "--split=dev", "--json").stdout)
    assert scores["f1"] == second["f1"]


def test_predict_gives_the_same_before_and_after_it_compiles(exported, texts, run):
    tagger = lattice.Tagger.load(exported)
    for lines in (texts[:4], texts * 2):
        printed = run("predict", exported, stdin="\n".join(lines)).stdout.splitlines()
        assert list(map(json.loads, printed)) == [each.to_dict() for each in tagger(lines)]


def test_threads_and_copies_agree(exported, texts, monkeypatch):
    expected = lattice.Tagger.load(exported)(texts)
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    tagger = lattice.Tagger.load(exported)
    assert_same_entities(tagger(texts * 8), expected * 8, 2e-4)
    with ThreadPoolExecutor(4) as pool:
        assert_same_entities(list(pool.map(tagger, texts)), expected, 2e-4)
    assert pickle.loads(pickle.dumps(tagger))(texts) == expected


WITHOUT_TORCH = """
import os, shutil, signal, sys
sys.modules["torch"] = sys.modules["onnx"] = None
import lattice, lattice.kernels
from lattice_cli.main import cli
cli(["predict", sys.argv[1]], standalone_mode=False)
assert not {"numba", "pyarrow"} & sys.modules.keys()
lattice.kernels._interpreting.set(True)  # numba would take longer than all the rest
tagger = lattice.Tagger.load(sys.argv[1])
expected = tagger("重庆人和药店")
assert "ORT_DISABLE_TELEMETRY" not in os.environ
shutil.rmtree(sys.argv[1])
if not os.fork():
    signal.alarm(30)
    same = tagger("重庆人和药店") == expected
    del tagger
    sys.exit(not same)
assert os.wait()[1] == 0 and tagger("重庆人和药店") == expected
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")
def test_with_no_torch_and_across_a_fork(rich, tmp_path):
    shaken(rich, tmp_path, "bert")  # a backbone's session has threads
    export(tmp_path / "model", tmp_path / "out")
    env = {k: v for k, v in os.environ.items() if not k.startswith("ORT_")}
    env |= {"OMP_NUM_THREADS": "2", "HOME": str(tmp_path / "home"), "XDG_CACHE_HOME": ""}
    (tmp_path / "home").mkdir()
    command = [sys.executable, "-c", WITHOUT_TORCH, tmp_path / "out"]
    subprocess.run(command, input="重庆".encode(), env=env, check=True)
    assert not any((tmp_path / "home").iterdir())  # where the runtime's telemetry would keep an id


def test_words_and_rules_are_built_in_and_more_can_be_given(model, exported, texts, tmp_path):
    def file(name, text, encoding="utf-8"):
        (tmp_path / name).write_text(text, encoding)
        return tmp_path / name

    first = next(p.entities[0] for p in lattice.Tagger.load(exported)(texts) if p.entities)
    built_in = {
        "gaz": [file("words.txt", "人和药店\n北方工业\n😀😀\n")],
        "always": [file("always.tsv", '博物馆\tORG\nA,"b\tORG\n', "gb18030")],
        "never": [file("never.txt", f"{first.text}\n总计\n")],
    }
    more = {
        "gaz": [file("more.vec", "1 50\n任北方 " + " ".join(["0.5", "-1"] * 25) + "\n")],
        "always": [file("more.csv", "词语,类别\n重庆,NEW\n")],
        "never": [file("more.txt", "教授\n")],
    }
    both = {name: [*built_in[name], *more[name]] for name in more}
    texts = [*texts, '去a,"B', "😀😀"]
    expected = lattice_train.Tagger.load(model, device="cpu", lowercase=True, **both)(texts)
    assert [e.text for e in expected[-2].entities] == ['a,"B']
    export(model, tmp_path / "out", lowercase=True, **built_in)
    for [path] in built_in.values():
        path.unlink()
    tagger = lattice.Tagger.load(tmp_path / "out", **more)
    assert "任北方" in tagger.lexicon
    with pytest.raises(LatticeError, match="总计"):  # a table's last row may be its total
        lattice.Tagger.load(
            tmp_path / "out", always=file("total.csv", "词语,类别\n总计,ORG\n北京,LOC\n")
        )
    assert_same_entities(tagger(texts), expected)
    with pytest.raises(LatticeError, match="A built-in list cannot be edited"):
        lattice.Tagger.load(tmp_path / "out", never=file("clash.txt", "博物馆\n"))


def test_thresholds_labels_and_links_are_built_in(model, texts, tmp_path, run):
    (names := tmp_path / "names.csv").write_text("name,id\n北方工业大学,007\n", "utf-8")
    options = {"threshold": {"*": 0.05, "TITLE": 0.9}, "labels": "ORG=机构,TITLE", "link": names}
    expected = lattice_train.Tagger.load(model, device="cpu", **options)(texts)
    flags = "--threshold=0.05", "--threshold=TITLE=0.9", "--labels=ORG=机构,TITLE", "--link", names
    run("export", model, "-o", tmp_path / "out", *flags)
    names.unlink()
    tagger = lattice.Tagger.load(tmp_path / "out")
    entities = [e for each in tagger(texts) for e in each.entities]
    assert set(tagger.labels) == {"机构", "TITLE"} and "007" in {e.id for e in entities}
    assert all(e.score >= 0.9 for e in entities if e.label == "TITLE")
    assert min(e.score for e in entities) < 0.3
    assert_same_entities(
        *([p for p in each if p.text == TEXTS[0]] for each in (tagger(texts), expected))
    )


def test_an_export_whose_rules_were_edited_is_not_replaced_unasked(model, tmp_path, run):
    (never := tmp_path / "never.txt").write_text("教授\n", "utf-8")
    arguments = "export", model, "-o", tmp_path / "out", "--never", never
    run(*arguments)
    (edited := tmp_path / "out" / "never.csv").write_text("校长\n", "utf-8")
    assert "--overwrite" in run(*arguments, code=1).stderr
    assert edited.read_text("utf-8") == "校长\n"
    run(*arguments, "--overwrite")
    assert "教授" in edited.read_text("utf-8")


def test_one_install_brings_all_that_export_lacks(model, tmp_path, run, monkeypatch):
    def lacking(*_, **__):
        raise ModuleNotFoundError(name="torch")

    monkeypatch.setattr(lattice_train, "export", lacking, raising=False)
    assert '".[export]"' in run("export", model, "-o", tmp_path / "out", code=1).stderr


def test_words_given_on_loading_get_nearly_the_trained_models_vectors(model, exported, tmp_path):
    words = ["北京博物馆", "工作教授", "😀😀", "北京"]
    (tmp_path / "words.txt").write_text("\n".join(words), "utf-8")
    whole, small = (
        lattice.Lexicon.open([each, tmp_path / "words.txt"]) for each in (model, exported)
    )
    expected = whole.vectors(whole.rows(words)) @ small._arrays["basis"].T
    found = small.coordinates(small.rows(words))
    assert found.shape == (4, NARROW["width"])
    errors = np.linalg.norm(found - expected, axis=1) / np.linalg.norm(expected, axis=1)
    assert (errors < [0.15, 0.15, 1e-4, 0.01]).all()
    with pytest.raises(LatticeError, match="only the part of each vector"):
        small.save(tmp_path / "copy")


def test_a_words_vector_takes_a_byte_for_each_direction_that_is_read(exported):
    lexicon = lattice.Lexicon.open(exported)
    size = (exported / "lexicon" / "vectors-0.bin").stat().st_size
    assert lexicon.dim == 50 and 0 < size <= len(lexicon) * (NARROW["width"] + 12)


def test_max_words_keeps_lists_and_prefers_the_words_of_training(rich, texts, tmp_path, caplog):
    spec, _ = shaken(rich, tmp_path)
    inputs, lexicon = spec.inputs, spec.inputs.lexicon
    rows = np.arange(len(lexicon))
    listed = set(lexicon.words(rows[inputs.word_features.listed(rows)]))
    seen = [word for word in lexicon.words(inputs.feature_vocab.words) if word not in listed]
    (tmp_path / "exclude.txt").write_text(seen[0], "utf-8")
    export(tmp_path / "model", tmp_path / "out", max_words=2, exclude=tmp_path / "exclude.txt")
    small = lattice.Tagger.load(tmp_path / "out")
    kept = set(small.lexicon.words(np.arange(len(small.lexicon))))
    assert kept == listed | set(seen[1:3])
    with caplog.at_level(logging.WARNING):
        export(tmp_path / "model", tmp_path / "out", max_words=10**6)
    assert "max_words= has no effect" in caplog.text


def test_a_network_that_differs_leaves_nothing_behind(model, tmp_path, monkeypatch):
    def wrong(spec, network, *others):
        network = pickle.loads(pickle.dumps(network))
        network.pool = None
        return right(spec, network, *others)

    right = exporting.onnx_model
    monkeypatch.setattr(exporting, "onnx_model", wrong)
    with pytest.raises(LatticeError, match="differs from the trained one"):
        export(model, tmp_path / "out")
    assert not any(tmp_path.iterdir())


def test_an_edited_record_is_refused(exported, tmp_path):
    path = shutil.copytree(exported, tmp_path / "copy") / "export.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()) | {"max_chars": 1000}))
    with pytest.raises(LatticeError, match=r"export\.json: damaged"):
        lattice.Tagger.load(tmp_path / "copy")


def test_wrong_input_is_refused(model, exported, fixtures, tmp_path, run):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "notes.txt").touch()
    out = "-o", tmp_path / "out"
    for arguments, message in (
        ((exported, *out), "exported already"),
        ((fixtures / "dictionary.csv", *out), "not a model"),
        ((model, "-o", model), "not an exported model"),
        ((model, "-o", model / "out"), "inside the trained model"),
        ((model, "-o", tmp_path / "mine"), "will not be replaced"),
        ((model, *out, "--always", fixtures / "never.txt"), "never.txt: none of its terms"),
    ):
        assert message in run("export", *arguments, code=1).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["mine"]
    assert "one file of a model" in run("predict", exported / "network.onnx", code=1).stderr


@pytest.mark.parametrize(
    "name",
    ["network.onnx", "arrays.safetensors", "lexicon/vectors-0.bin", "lexicon/word-codes.bin"],
)
def test_damage_is_named(name, exported, tmp_path):
    assert lattice.check(exported).status == "pass"
    path = shutil.copytree(exported, tmp_path / "copy") / name
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.unlink()
    path.write_bytes(data)
    [finding] = lattice.check(tmp_path / "copy").checks
    assert (finding.status, finding.examples[0].file) == ("fail", str(path))
    with pytest.raises(LatticeError, match=rf"(?s){path.name}: damaged.*lattice export"):
        lattice.Tagger.load(tmp_path / "copy")
