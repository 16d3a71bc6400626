"""Tiny random models in transformers' layout, written without transformers or our encoder."""

import json
from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors.torch import save_file


def write_pretrained(
    folder, architecture, vocabulary: Sequence[str], width=32, layers=2, max_positions=512
):
    """Write a "bert" or "nezha" model, the same one every time, and return its folder."""
    generator = torch.Generator().manual_seed(0)
    tensors = {}

    def add(name, *shape, mean=0.0, std=0.05):
        tensors[f"{architecture}.{name}"] = mean + std * torch.randn(shape, generator=generator)

    def add_linear(name, outputs, inputs):
        add(f"{name}.weight", outputs, inputs)
        add(f"{name}.bias", outputs)

    def add_norm(name):
        add(f"{name}.LayerNorm.weight", width, mean=1.0)
        add(f"{name}.LayerNorm.bias", width)

    add("embeddings.word_embeddings.weight", len(vocabulary), width, std=0.2)
    add("embeddings.token_type_embeddings.weight", 2, width)
    if architecture == "bert":
        add("embeddings.position_embeddings.weight", max_positions, width)
    add_norm("embeddings")
    for layer in (f"encoder.layer.{index}" for index in range(layers)):
        for part in ("self.query", "self.key", "self.value", "output.dense"):
            add_linear(f"{layer}.attention.{part}", width, width)
        add_norm(f"{layer}.attention.output")
        add_linear(f"{layer}.intermediate.dense", 2 * width, width)
        add_linear(f"{layer}.output.dense", width, 2 * width)
        add_norm(f"{layer}.output")
    add_linear("pooler.dense", width, width)

    config = {
        "model_type": architecture,
        "vocab_size": len(vocabulary),
        "hidden_size": width,
        "intermediate_size": 2 * width,
        "num_attention_heads": 4,
        "num_hidden_layers": layers,
        "max_position_embeddings": max_positions,
    }
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "vocab.txt").write_bytes("".join(f"{token}\n" for token in vocabulary).encode())
    save_file(tensors, folder / "model.safetensors")
    return folder
