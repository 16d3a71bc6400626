"""The options that several commands share. Each gives the keyword argument of the same name."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from lattice.corpus import options as corpus
from lattice.corpus import writers
from lattice.lexicon import options as lexicon

Decorator = Callable[[Any], Any]

PATH = click.Path(path_type=Path)
COUNT = click.IntRange(min=1)
SIZES = click.Choice(["tiny", "small", "base", "large"])
_SCHEMES = click.Choice(list(corpus.SCHEMES), case_sensitive=False)


def _group(*options: Decorator) -> Decorator:
    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _files(flag: str, meaning: str, metavar: str = "FILE") -> Decorator:
    text = f"{meaning} Repeatable."
    return click.option(flag, multiple=True, type=PATH, metavar=metavar, help=text)


def count_option(flag: str, meaning: str, default: int | None = None) -> Decorator:
    return click.option(
        flag, type=COUNT, default=default, show_default=True, metavar="N", help=meaning
    )


# Outputs.


def folder_option(metavar: str) -> Decorator:
    text = "The folder to write."
    return click.option("-o", "--output", required=True, type=PATH, metavar=metavar, help=text)


overwrite_option = click.option(
    "--overwrite", is_flag=True, help="Replace an output even if it holds work that would be lost."
)
language_option = click.option(
    "--language",
    type=click.Choice(["en", "zh"]),
    default="en",
    show_default=True,
    help="The language of the --html page. zh is Chinese.",
)
output_format_options = _group(
    click.option(
        "--output-format",
        type=click.Choice(writers.FORMATS),
        metavar="FORMAT",
        help=f"{', '.join(writers.FORMATS)}.  [default: by the extension of -o, else json]",
    ),
    click.option(
        "--output-scheme",
        type=_SCHEMES,
        help="The tag scheme of columns and uer. With json, it adds each character's tag.  "
        "[default: BIO]",
    ),
)

# Reading a corpus: the fields of `ReadOptions`.

_FORMAT = click.option(
    "--format",
    type=click.Choice(list(corpus.FORMATS), case_sensitive=False),
    help="The corpus's format.  [default: detected]",
)
_ENCODING = click.option(
    "--encoding",
    metavar="NAME",
    help="The corpus's encoding, such as gb18030 or big5.  [default: detected]",
)
_TEXT_COLUMN = click.option(
    "--text-column",
    metavar="NAME",
    help="The column or JSON key that holds the text, by name or number.  [default: detected]",
)
raw_text_options = _group(_FORMAT, _ENCODING, _TEXT_COLUMN)
corpus_options = _group(
    raw_text_options,
    click.option(
        "--scheme",
        type=_SCHEMES,
        help="The corpus's tag scheme; other tags are then refused.  [default: detected]",
    ),
    click.option(
        "--offsets",
        type=click.Choice(corpus.OFFSETS, case_sensitive=False),
        help="What the offsets of spans count. In utf-16, as in doccano's editor, an emoji is "
        "two.  [default: detected; needed where the file fits both]",
    ),
)
split_option = click.option(
    "--split",
    type=click.Choice(["train", "dev", "test"]),
    help="Which split of a dataset or corpus folder.  [default: test, else dev, else train]",
)

# Reading a lexicon: the keywords of `Lexicon.open`.

whole_lexicon_options = _group(  # for a command that has a --max-words of its own
    _files(
        "--gaz",
        "Word vectors, a word list, a dictionary, a spaCy pipeline or hf://owner/repo/file. "
        "Earlier files come first.",
    ),
    click.option(
        "--gaz-format",
        multiple=True,
        type=click.Choice(lexicon.FORMATS),
        metavar="FORMAT",
        help=f"{', '.join(lexicon.FORMATS)}. Give it once for all lexicon files, or once for each.",
    ),
    click.option(
        "--gaz-encoding",
        multiple=True,
        metavar="NAME",
        help="The lexicon files' encoding, if it cannot be detected: once, or once for each.",
    ),
    _files("--exclude", "Leave out the words of this list."),
    click.option(
        "--skip-bad-rows", is_flag=True, help="Count faulty rows of a lexicon file and go on."
    ),
    click.option("--lowercase", is_flag=True, help="Match words whatever their letter case."),
    click.option("--fold-digits", is_flag=True, help="Match any digit with any other."),
    click.option("--fold-width", is_flag=True, help="Match full-width forms with ASCII ones."),
    click.option(
        "--fold-traditional", is_flag=True, help="Match traditional characters with simplified."
    ),
)
lexicon_options = _group(
    whole_lexicon_options,
    count_option("--max-words", "Read only the first N rows of each --gaz file."),
)

# Tagging: the keywords of `Tagger.load`.

device_option = click.option(
    "--device",
    default="auto",
    show_default=True,
    metavar="DEVICE",
    help="cpu, cuda or cuda:N. auto takes a GPU if torch can use one.",
)
entity_options = _group(  # those that decide which entities are found
    click.option(
        "--threshold",
        multiple=True,
        metavar="[LABEL=]P",
        help="Keep entities of at least this probability, overall or for one label. A value below "
        "the model's own finds more. Repeatable.",
    ),
    click.option(
        "--labels",
        multiple=True,
        metavar="A,B=NEW",
        help="Keep only these labels, and rename those with =.",
    ),
    _files("--always", "A dictionary whose terms and patterns are always entities."),
    _files(
        "--never",
        "Terms and patterns that are never entities, or never have the label beside them.",
    ),
    click.option(
        "--inside-words",
        is_flag=True,
        help="Let a term or pattern begin or end inside a run of Latin letters or of digits.",
    ),
)
tagger_options = _group(
    entity_options,
    _files(
        "--link",
        "Give each entity the id and name of this dictionary's nearest entry, if one is near.",
        "DICTIONARY",
    ),
)

# Training.


def run_options(epochs: str) -> Decorator:
    """`epochs` is the default that the help shows."""
    return _group(
        click.option("--epochs", type=int, metavar="N", help=f"[default: {epochs}]"),
        click.option("--seed", type=int, metavar="N", help="[default: 0]"),
        device_option,
        click.option(
            "--set",
            "settings",
            multiple=True,
            metavar="KEY=VALUE",
            callback=_pairs,
            help="Change a setting. Repeatable.",
        ),
        click.option("--resume", is_flag=True, help="Go on with an interrupted run."),
        overwrite_option,
    )


def _pairs(_context: click.Context, _option: object, values: tuple[str, ...]) -> dict[str, str]:
    if wrong := next((value for value in values if "=" not in value), None):
        raise click.BadParameter(f"{wrong!r} is not KEY=VALUE, as in lexicon=false")
    return {key.strip(): value.strip() for key, _, value in (v.partition("=") for v in values)}
