"""The public interface as data: python -m tests.stored.interface tests/stored/releases/X.json

Run it once for a new release. The files of earlier releases are never written again.
"""

import inspect
import json
import sys
import tempfile
from pathlib import Path

import click
import pyarrow.parquet
from click.testing import CliRunner

import lattice
import lattice_train
from lattice_cli.main import cli
from tests.backbones.tiny import write_pretrained

FIXTURES = Path(__file__).resolve().parents[2] / "fixtures"
TEXT = "曾任北方工业大学教授"
# Below these keys, the next level is named by the user's data.
OPEN_KEYS = ("labels", "entity_types", "sha256", "changes")
SPECIAL = ("__call__", "__len__", "__iter__", "__getitem__", "__contains__", "_repr_html_")


def parameters(function):
    """Name, kind and default of each. The default is None where one is required."""
    return [
        [p.name, p.kind.name, None if p.default is p.empty else repr(p.default)]
        for p in inspect.signature(function).parameters.values()
    ]


def members(value):
    """An object's public attributes, and the parameters of those that are methods."""
    names = [n for n in dir(value) if n in SPECIAL or not n.startswith("_")]
    inherited = {n for base in type(value).__mro__ if not ours(base) for n in dir(base)}
    return {
        name: parameters(found) if inspect.ismethod(found := getattr(value, name)) else []
        for name in names
        if name not in inherited
    }


def ours(kind):
    return kind.__module__.startswith("lattice")


def python_interface(folder):
    dataset, tagger = lattice.Dataset(folder / "data"), lattice_train.Tagger.load(folder / "model")
    write_pretrained(folder / "bert", "bert", ["[PAD]", "[UNK]", "[CLS]", "[SEP]"])
    gazetteer = lattice.Gazetteer()
    report, prediction = lattice.check(dataset), tagger(TEXT)
    values = {
        "Dataset": dataset,
        "Document": lattice.Document(TEXT),
        "Entity": lattice.Entity(0, 1, "NAME"),
        "Gazetteer": gazetteer,
        "LatticeError": lattice.LatticeError("cause"),
        "Lexicon": dataset.lexicon,
        "Prediction": prediction,
        "ShardDataset": lattice_train.ShardDataset(dataset),
        "Tagger": tagger,
        "a check": report,
        "a match": dataset.lexicon.match(TEXT)[0],
        "a predicted entity": prediction.entities[0],
        "a sample": next(dataset.samples("train")),
        "a shard": dataset.shards("train")[0],
        "an inspection": lattice.inspect(dataset),
        "many matches": dataset.lexicon.match_batch([TEXT]),
    }
    found = {f"{n}: {m}": p for n, value in values.items() for m, p in members(value).items()}
    found["a backbone: forward"] = parameters(lattice_train.load_backbone(folder / "bert").forward)
    for package in (lattice, lattice_train):
        for name in package.__all__:
            made_by_load = name in ("Tagger", "Lexicon")  # their constructors are internal
            found[f"{package.__name__}.{name}"] = (
                [] if made_by_load else parameters(getattr(package, name))
            )
    return found


def flags():
    """One line for each spelling of each flag, each of its choices, and its default."""
    for name in cli.list_commands(None):
        command = cli.get_command(None, name)
        arguments = [p for p in command.params if isinstance(p, click.Argument)]
        yield from (f"{name} argument {i} takes {p.nargs}" for i, p in enumerate(arguments))
        for option in (p for p in command.params if isinstance(p, click.Option)):
            default = option.to_info_dict()["default"]
            for flag in option.opts + option.secondary_opts:
                takes = "no value" if option.is_flag else "values" if option.multiple else "a value"
                yield f"{name} {flag} takes {takes}"
                yield from (f"{name} {flag} {c}" for c in getattr(option.type, "choices", ()))
                if default:
                    yield f"{name} {flag} defaults to {default}"


def keys(value, path):
    if isinstance(value, list):
        for item in value:
            yield from keys(item, f"{path}[]")
    elif isinstance(value, dict):
        for key, item in value.items():
            yield (below := f"{path}.{'*' if path.endswith(OPEN_KEYS) else key}")
            yield from keys(item, below)


def lattice_command(*arguments, stdin=None):
    result = CliRunner().invoke(cli, list(map(str, arguments)), stdin, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def json_keys(folder):
    data, model, gaz = folder / "data", folder / "model", FIXTURES / "vectors.vec"
    lines = {
        "inspect": lattice_command("inspect", data, "--json"),
        "inspect --gaz": lattice_command("inspect", "--gaz", gaz, TEXT, "--json"),
        "check": lattice_command("check", data, "--json"),
        "evaluate": lattice_command("evaluate", model, data, "--json"),
        "predict": lattice_command("predict", model, stdin=json.dumps({"id": 1, "text": TEXT})),
        "lexicon": lattice_command("lexicon", gaz, "--json"),
        "lexicon WORD": lattice_command("lexicon", gaz, "大学", "--json"),
        "lexicon --prefix": lattice_command("lexicon", gaz, "--prefix", "大", "--json"),
        "metrics.jsonl": (model / "metrics.jsonl").read_text("utf-8"),
    }
    for name, text in lines.items():
        yield from keys([json.loads(line) for line in text.splitlines()], name)
    for path in (data / "manifest.json", data / "lexicon" / "lexicon.json", model / "model.json"):
        yield from keys(json.loads(path.read_bytes()), path.name)
    for path in (data / "words.parquet", data / "train" / "part-00000.parquet"):
        yield from (f"{path.name}: {f.name} {f.type}" for f in pyarrow.parquet.read_schema(path))
    samples = lattice_train.ShardDataset(data)
    yield from keys({"item": samples[0], "batch": lattice_train.collate([samples[0]])}, "torch")


def interface(folder):
    """What a program can rely on. `folder` is for scratch files."""
    gaz = [FIXTURES / "vectors.vec", FIXTURES / "terms.txt"]
    dataset = lattice.build(FIXTURES / "corpus", gaz=gaz, output=folder / "data")
    small = {"width": 32, "heads": 2, "feed_forward": 32, "rate": 0.02}
    lattice_train.train(dataset, folder / "model", epochs=4, device="cpu", settings=small)
    return {
        "python": python_interface(folder),
        "flags": sorted(flags()),
        "keys": sorted(set(json_keys(folder))),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        found = interface(Path(scratch))
    signatures = ",\n".join(f"{json.dumps(n)}: {json.dumps(p)}" for n, p in found["python"].items())
    lists = {name: json.dumps(found[name], indent=0) for name in ("flags", "keys")}
    rest = f'"flags": {lists["flags"]},\n"keys": {lists["keys"]}'
    Path(sys.argv[1]).write_text(f'{{"python": {{\n{signatures}\n}},\n{rest}}}\n')
