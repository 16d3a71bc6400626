"""`lattice build`"""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import click

from lattice.dataset.options import MATCHERS, MAX_CHARS, MAX_TOKENS, OUTPUT
from lattice.drawing.languages import listed
from lattice.lexicon.options import NORMALIZATIONS
from lattice_cli.commands.lexicon import origins, read_as
from lattice_cli.display.shell import command_line
from lattice_cli.display.terminal import printable
from lattice_cli.options import (
    PATH,
    corpus_options,
    count_option,
    lexicon_options,
    overwrite_option,
)

_INPUT = click.Path(path_type=Path, allow_dash=True)
_LABELS = 20  # the most that a line lists


@click.command("build")
@click.argument("corpus", nargs=-1, type=_INPUT)
@click.option("--train", multiple=True, type=_INPUT, help="A file or folder for train. Repeatable.")
@click.option("--dev", multiple=True, type=_INPUT, help="A file or folder for dev. Repeatable.")
@click.option("--test", multiple=True, type=_INPUT, help="A file or folder for test. Repeatable.")
@click.option(
    "-o",
    "--output",
    type=PATH,
    default=OUTPUT,
    show_default=True,
    metavar="DATA",
    help="The dataset's folder. Only an earlier dataset is ever replaced.",
)
@overwrite_option
@corpus_options
@lexicon_options
@click.option(
    "--normalize",
    type=click.Choice(NORMALIZATIONS),
    default="l2",
    show_default=True,
    help="How vectors are scaled. minmax imitates older code, and is harmful.",
)
@click.option(
    "--char-vectors",
    metavar="FILE|BERT",
    help="Character vectors: a vector file, or a BERT's folder or hub name.",
)
@click.option("--bigram-vectors", type=PATH, metavar="FILE", help="Vectors of character pairs.")
@click.option(
    "--vocab",
    type=PATH,
    metavar="FILE",
    help="The character vocabulary, a BERT-style vocab.txt.  [default: BERT Chinese's]",
)
@count_option("--max-chars", "Cut longer documents into windows.", MAX_CHARS)
@count_option("--max-tokens", "Also cut where characters plus words would pass this.", MAX_TOKENS)
@click.option(
    "--matched-only",
    is_flag=True,
    help="Keep only the matched words: a small folder, but its models know no other word.",
)
@click.option(
    "--labels-per-file",
    is_flag=True,
    help="A train file says nothing about labels that never occur in it.",
)
@click.option(
    "--same-labels",
    is_flag=True,
    help="Every train file is labelled for every label, even one that never occurs in it.",
)
@click.option(
    "--matcher",
    type=click.Choice(MATCHERS),
    default=MATCHERS[0],
    show_default=True,
    help="pygtrie gives the same dataset, slowly.",
)
@count_option("--jobs", "Cores to use.  [default: all]")
@click.option(
    "--scheduler", metavar="ADDRESS", help="Build on this Dask cluster, over a shared file system."
)
def command(corpus: tuple[Path, ...], **options: Any) -> None:
    """Match a lexicon against a corpus, and write a dataset.

    CORPUS is files or folders; train, dev (valid, val) or test in a file's name says its split.
    With none, the current folder is searched. A corrected file, from `audit` or
    `evaluate --mistakes`, replaces the labels of its texts.

    \b
    lattice build --gaz sogou.vec
    lattice build --gaz sogou.vec --gaz terms.txt corpus/ -o data
    """
    from lattice.dataset.building import NoCorpusError, build

    try:
        dataset = build(corpus, **options)
    except NoCorpusError as found:
        gaz = command_line(*(part for path in options["gaz"] for part in ("--gaz", path)))
        lines = [
            *_lexicon_lines(found.lexicon.report),
            "",
            "The lexicon is compiled. This folder has no train, dev or test file, so next:",
            f"  lattice build {gaz} CORPUS",
            f"  lattice inspect {gaz} 重庆人和药店",
        ]
    else:
        lines = list(_summary(dataset.manifest, dataset.path))
    click.echo("\n".join(map(printable, lines)))


def _summary(manifest: Mapping[str, Any], path: Path) -> Iterator[str]:
    splits, words = manifest["splits"], manifest["words"]
    yield from _lexicon_lines(manifest["lexicon"])
    for name, split in splits.items():
        for file in split["files"]:
            form = [file["format"], file["scheme"], file["encoding"], file["compression"]]
            form += [f"{file['files']:,} files" if file["files"] > 1 else None]
            form += [None if file["labelled"] else "unlabelled"]
            yield _line(name.capitalize(), f"{file['file']} ({', '.join(filter(None, form))})")
            for note in file["notes"].values():
                yield _line("", f"  {note['meaning']}: {note['count']:,}")
        if split["cut_documents"]:
            yield _line("", f"  documents cut into windows: {split['cut_documents']:,}")
        if split["cut_entities"]:
            yield _line("", f"  entities that a cut crosses: {split['cut_entities']:,}")
        if manifest["corrections"]:
            yield _line("", f"  documents whose labels were corrected: {split['corrected']:,}")
    for file in manifest["corrections"]:
        yield _line("Fixes", file)
    yield ""
    yield from _counts(splits)
    yield ""
    vectors = origins(words["origins"])
    yield _line("Words", f"{words['distinct']:,} distinct" + (vectors and f"; vectors: {vectors}"))
    if types := [label.removeprefix("B-") for label in manifest["labels"][1::4]]:
        yield _line("Labels", listed(types, _LABELS))
    for file in manifest["labels_per_file"]:
        unknown = [
            label for label in splits["train"]["entity_types"] if label not in file["labels"]
        ]
        about = f"says nothing about {listed(unknown, _LABELS)}" if unknown else "has every label"
        yield _line("", f"  {file['file']} {about}")
    shards = sum(len(split["shards"]) for split in splits.values())
    matrix = f"{words['distinct'] + 1:,} x {words['dim']} embeddings"
    kept = "the matched words" if manifest["settings"]["matched_only"] else "the whole lexicon"
    yield _line("Wrote", f"{path}: {shards:,} shard{'s' * (shards != 1)}, {matrix}, {kept}")
    place = command_line(path)
    trainable = splits.get("train", {}).get("entities")
    step = f"lattice train {place} -o model" if trainable else f"lattice check {place}"
    yield _line("Next", f"lattice inspect {place} --limit 3")
    yield _line("", step)
    if "train" in splits and not trainable:
        yield _line("", "The train split has no entities. To learn from its text alone:")
        yield _line("", f"lattice train {place} --teacher DICTIONARY -o model")
        yield _line("", f"lattice pretrain {place} -o backbone")


def _lexicon_lines(report: Mapping[str, Any]) -> Iterator[str]:
    for number, source in enumerate(report["sources"]):
        size = f"{source['words']:,} words" + (f" x {source['dim']}" if source["dim"] else "")
        yield _line("" if number else "Lexicon", f"{source['name']}: {size} ({read_as(source)})")
        for action in ("skipped", "repaired"):
            for reason, count in source[action].items():
                yield _line("", f"  {action}, {reason.replace('_', ' ')}: {count:,}")
    for kind, table in report["tables"].items():
        if table["name"]:
            yield _line("", f"{table['name']}: {table['words']:,} {kind} x {table['dim']}")


def _counts(splits: Mapping[str, Any]) -> Iterator[str]:
    keys = ("documents", "samples", "characters", "matches", "entities")
    rows = {"": list(keys)} | {name: [f"{s[key]:,}" for key in keys] for name, s in splits.items()}
    if len(splits) > 1:
        rows["all"] = [f"{sum(split[key] for split in splits.values()):,}" for key in keys]
    width = max(len(cell) for row in rows.values() for cell in row)
    for name, row in rows.items():
        yield _line(name, "  ".join(cell.rjust(width) for cell in row))


def _line(heading: str, text: str) -> str:
    return f"{heading:<9}{text}"
