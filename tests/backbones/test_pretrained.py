import json
import shutil
from fractions import Fraction

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from torch.testing import assert_close

from lattice.errors import LatticeError
from lattice_train.backbones.pretrained import find_pretrained, load_backbone
from tests.backbones.tiny import write_pretrained

VOCABULARY = ("[PAD]", "[UNK]", "\u2028", "\x85", " ", "重", "庆")
IDS = torch.tensor([[5, 6, 1, 2, 3]])
QUERY = "bert.encoder.layer.1.attention.self.query.weight"


@pytest.fixture
def bert(tmp_path):
    return write_pretrained(tmp_path / "bert", "bert", VOCABULARY)


@pytest.fixture
def nezha(tmp_path):
    return write_pretrained(tmp_path / "nezha", "nezha", VOCABULARY)


def configure(folder, **changes):
    """Change the config; None removes a setting."""
    settings = json.loads((folder / "config.json").read_text()) | changes
    kept = {key: value for key, value in settings.items() if value is not None}
    (folder / "config.json").write_text(json.dumps(kept))


def take_tensors(folder):
    file = folder / "model.safetensors"
    tensors = {name: tensor.clone() for name, tensor in load_file(file).items()}
    file.unlink()
    return tensors


def refusal(folder):
    with pytest.raises(LatticeError) as caught:
        load_backbone(folder)
    return str(caught.value)


def test_nezha_equals_the_last_transformers_release_that_had_it(real_data):
    expected = np.load(real_data / "nezha-tiny" / "expected.npz")
    ids, mask = torch.tensor(expected["input_ids"]), torch.tensor(expected["attention_mask"])
    states = load_backbone(real_data / "nezha-tiny")(ids, mask)
    reference = torch.tensor(expected["last_hidden_state"])
    assert_close(states[mask == 1], reference[mask == 1], atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("model", "activation", "shard_size"),
    [
        ("BertModel", "gelu", "1GB"),
        ("BertForMaskedLM", "gelu_new", "9KB"),
        ("BertModel", "relu", "9KB"),
    ],
)
def test_bert_equals_transformers(tmp_path, model, activation, shard_size):
    transformers = pytest.importorskip("transformers")
    torch.manual_seed(0)
    config = transformers.BertConfig(
        vocab_size=30,
        hidden_size=16,
        num_hidden_layers=3,
        num_attention_heads=2,
        intermediate_size=24,
        max_position_embeddings=20,
        hidden_act=activation,
        layer_norm_eps=1e-3,
    )
    reference = getattr(transformers, model)(config).eval()
    for parameter in reference.parameters():
        parameter.data += 0.3 * torch.randn_like(parameter)
    reference.save_pretrained(tmp_path, max_shard_size=shard_size)

    ids, mask = torch.randint(30, (2, 20)), torch.arange(20) < torch.tensor([[20], [6]])
    layers = reference.base_model(ids, mask.long(), output_hidden_states=True).hidden_states
    backbone = load_backbone(tmp_path)
    assert_close(backbone(ids, mask)[mask], layers[-1][mask], atol=1e-5, rtol=0)
    mean = (layers[-1] + layers[-2]) / 2
    assert_close(backbone.states(ids, mask, last=2)[mask], mean[mask], atol=1e-5, rtol=0)


@pytest.mark.parametrize("prefix", ["bert.", "nezha.", "", "module.bert."])
@pytest.mark.parametrize("second_config", [False, True])
def test_huaweis_layout(nezha, prefix, second_config):
    expected = load_backbone(nezha)(IDS)
    tensors = {}
    for name, tensor in take_tensors(nezha).items():
        name = name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta")
        # A conversion from TensorFlow leaves the matrices transposed in memory.
        tensors[name.replace("nezha.", prefix)] = tensor.t().contiguous().t()
    for ignored in (
        f"{prefix}embeddings.position_embeddings.weight",
        f"{prefix}encoder.layer.0.attention.self.relative_positions_encoding.positions_encoding",
        "cls.predictions.bias",
    ):
        tensors[ignored] = torch.ones(3)
    torch.save(tensors, nezha / "pytorch_model.bin", _use_new_zipfile_serialization=False)
    configure(nezha, model_type=None, use_relative_position=True)
    shutil.copy(nezha / "config.json", nezha / "bert_config.json")
    configure(nezha, model_type="bert", use_relative_position=None)
    if not second_config:
        (nezha / "config.json").unlink()

    backbone = load_backbone(nezha)
    assert torch.equal(backbone(IDS), expected)
    assert all(parameter.is_contiguous() for parameter in backbone.parameters())


def test_an_old_bert_in_half_precision_loads_ready_to_train(bert):
    expected = load_backbone(bert)(IDS)
    configure(bert, model_type=None, max_position_embeddings=None)
    tensors = {name: tensor.half() for name, tensor in take_tensors(bert).items()}
    tensors["bert.embeddings.position_ids"] = torch.arange(512)
    torch.save(tensors, bert / "pytorch_model.bin")
    random_state = torch.get_rng_state()
    backbone = load_backbone(str(bert))
    assert torch.equal(torch.get_rng_state(), random_state), "nothing is initialised at random"
    assert not backbone.training
    assert all(p.requires_grad and p.dtype == torch.float32 for p in backbone.parameters())
    assert_close(backbone(IDS), expected, atol=0.02, rtol=0)


def test_a_config_that_says_roberta_over_berts_tensors(bert):
    expected = load_backbone(bert)(IDS)
    configure(bert, model_type="roberta", type_vocab_size=2)
    assert torch.equal(load_backbone(bert)(IDS), expected)

    tensors = {f"ro{name.replace('bert', 'berta')}": t for name, t in take_tensors(bert).items()}
    save_file(tensors, bert / "model.safetensors")
    assert 'set "model_type": "bert"' in refusal(bert)
    configure(bert, model_type="bert")
    assert torch.equal(load_backbone(bert)(IDS), expected)


def test_a_nezha_loaded_for_words_starts_as_itself(nezha):
    backbone = find_pretrained(nezha).load()
    backbone.admit_words(4)
    assert len(list(backbone.new_parameters())) > 0
    assert_close(backbone(IDS), load_backbone(nezha)(IDS))


@pytest.mark.parametrize(
    ("start", "newline", "end"), [("", "\n", ""), ("\ufeff", "\r\n", "\r\n\r\n")]
)
def test_vocabulary_is_split_at_newlines_alone(bert, start, newline, end):
    (bert / "vocab.txt").write_bytes((start + newline.join(VOCABULARY) + end).encode())
    assert find_pretrained(bert).vocabulary == VOCABULARY
    (bert / "vocab.txt").unlink()
    assert find_pretrained(bert).vocabulary is None


@pytest.mark.parametrize("content", [b"", b"a\rb\rc\r", "重\n庆\n".encode("gbk")])
def test_a_vocabulary_that_would_be_misread_is_refused(bert, content):
    (bert / "vocab.txt").write_bytes(content)
    assert str(bert / "vocab.txt") in refusal(bert)


def test_fingerprint_follows_the_contents_and_not_the_place(bert, tmp_path):
    first = find_pretrained(bert).fingerprint
    assert find_pretrained(shutil.copytree(bert, tmp_path / "copy")).fingerprint == first
    configure(tmp_path / "copy", num_attention_heads=2)
    assert find_pretrained(tmp_path / "copy").fingerprint != first
    tensors = take_tensors(bert)
    tensors[QUERY][3, 4] += 1e-3
    save_file(tensors, bert / "model.safetensors")
    assert find_pretrained(bert).fingerprint != first


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"num_hidden_layers": 3}, "lacks encoder.layer.2."),
        ({"num_hidden_layers": 1}, "no place for encoder.layer.1."),
        ({"intermediate_size": 8}, "has the shape [64, 32], but the config implies [8, 32]"),
        ({"model_type": "roberta", "type_vocab_size": 1}, "'roberta', not BERT or NEZHA"),
        ({"hidden_size": None}, "lacks hidden_size"),
        ({"hidden_size": "32"}, "positive integer"),
        ({"hidden_act": "swish"}, "hidden_act = 'swish'"),
        ({"position_embedding_type": "relative_key"}, "relative_key"),
        ({"is_decoder": True}, "is_decoder"),
        ({"heads_num": 4, "num_attention_heads": None}, "UER-py"),
        ({"vocab_size": 5}, "7 tokens, but the model has rows for 5"),
    ],
)
def test_a_config_that_does_not_fit_is_refused(bert, changes, message):
    configure(bert, **changes)
    assert message in refusal(bert)
    assert str(bert) in refusal(bert)


@pytest.mark.parametrize(
    ("name", "tensor", "message"),
    [
        (QUERY, None, "lacks encoder.layer.1.attention.self.query.weight"),
        (QUERY, torch.ones(32, 32, dtype=torch.int8), "holds torch.int8"),
        (QUERY.removeprefix("bert."), torch.ones(32, 32), "stored twice"),
        ("bert.embeddings.task_type_embeddings.weight", torch.ones(3, 32), "no place for"),
        ("encoder.transformer.0.self_attn.final_linear.bias", torch.ones(32), "UER-py"),
    ],
)
def test_tensors_that_do_not_fit_are_refused(bert, name, tensor, message):
    tensors = take_tensors(bert) | {name: tensor}
    save_file({k: v for k, v in tensors.items() if v is not None}, bert / "model.safetensors")
    assert message in refusal(bert)


@pytest.mark.parametrize(("prefix", "positions"), [("bert.", False), ("nezha.", True)])
def test_a_nezha_posing_as_bert_is_refused(bert, prefix, positions):
    tensors = {
        name.replace("bert.", prefix): tensor
        for name, tensor in take_tensors(bert).items()
        if positions or "position" not in name
    }
    save_file(tensors, bert / "model.safetensors")
    assert '"model_type": "nezha"' in refusal(bert)


@pytest.mark.parametrize("name", ["model.safetensors", "pytorch_model.bin", "config.json"])
def test_a_cut_file_or_an_lfs_pointer_is_named(bert, name):
    if name == "pytorch_model.bin":
        torch.save(take_tensors(bert), bert / name)
    whole = (bert / name).read_bytes()
    for length in (0, 5, len(whole) // 2, len(whole) - 1):
        (bert / name).write_bytes(whole[:length])
        assert str(bert / name) in refusal(bert)
    (bert / name).write_text("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n")
    assert "git lfs pull" in refusal(bert)


@pytest.mark.parametrize(
    ("stored", "message"), [({"x": Fraction(1, 2)}, "not safe to load"), ([1], "no named tensors")]
)
def test_a_pickle_of_anything_but_tensors_is_refused(bert, stored, message):
    take_tensors(bert)
    torch.save(stored, bert / "pytorch_model.bin")
    assert message in refusal(bert)


def test_folders_without_their_weights(bert):
    take_tensors(bert)
    assert "no weights" in refusal(bert)
    (bert / "bert_model.ckpt.index").touch()
    assert "TensorFlow" in refusal(bert)
    index = bert / "model.safetensors.index.json"
    index.write_text(json.dumps({"weight_map": {QUERY: "part-2.safetensors"}}))
    assert "part-2.safetensors: cannot be read" in refusal(bert)
    index.write_text(json.dumps({"weight_map": {QUERY: "../other.safetensors"}}))
    assert "files beside it" in refusal(bert)


def test_mistaken_paths(bert):
    assert "no such folder" in refusal(bert.with_name("bret"))
    assert "this is a file" in refusal(bert / "model.safetensors")
    assert f"Did you mean {bert}?" in refusal(bert.parent)
