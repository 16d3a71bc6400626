"""The table of formats. A file is first guessed to have a format, and then parsed as that."""

import logging
from collections.abc import Callable

from lattice.corpus.formats import guessing
from lattice.corpus.formats.brat import Brat
from lattice.corpus.formats.chip import Chip
from lattice.corpus.formats.chunks import Chunks
from lattice.corpus.formats.columns import Columns
from lattice.corpus.formats.inline import Inline
from lattice.corpus.formats.json import Json
from lattice.corpus.formats.parquet import Parquet
from lattice.corpus.formats.reader import CorpusFile, Reader
from lattice.corpus.formats.table import Tables, is_table
from lattice.corpus.formats.text import PlainText
from lattice.corpus.formats.uer import Uer
from lattice.errors import no_effect

log = logging.getLogger(__name__)

# Each format's reader, and its guess. A file has the first format whose guess holds.
READERS: dict[type[Reader], Callable[[CorpusFile], bool]] = {
    Parquet: guessing.is_parquet,
    Brat: guessing.is_brat,
    Tables: is_table,
    Json: guessing.is_json,
    Uer: guessing.is_uer,
    Columns: guessing.is_columns,
    Chip: guessing.is_chip,
    Inline: guessing.is_inline,
    Chunks: guessing.is_chunks,
    PlainText: guessing.is_text,
}
# The options that only some readers take.
_TAKEN_BY: dict[str, set[type[Reader]]] = {
    "text_column": {Tables},
    "offsets": {Tables, Parquet, Json, Chip},
    "scheme": {Tables, Parquet, Json, Uer, Columns, Chunks},
    "encoding": set(READERS) - {Parquet},
}


def guess_format(file: CorpusFile) -> str:
    return next(reader.format for reader, fits in READERS.items() if fits(file))


def reader_for(file: CorpusFile) -> Reader:
    name = file.options.format or guess_format(file)
    reader = next(reader for reader in READERS if reader.format == name)
    for option, takers in _TAKEN_BY.items():
        if getattr(file.options, option) and reader not in takers:
            log.warning(no_effect(option, f"on {file.name}, which is read as {name}"))
    return reader.open(file)
