"""A corpus, one document at a time."""

import logging
from collections.abc import Iterator

from lattice.corpus.diagnostics import Diagnostics, Reading
from lattice.corpus.discovery.files import corpus_files, name_of
from lattice.corpus.documents import Document
from lattice.corpus.formats.reader import Purpose
from lattice.corpus.options import ReadOptions
from lattice.io.files import StrPath

log = logging.getLogger(__name__)

_PART_BYTES = 1 << 18


def read_corpus(
    path: StrPath,
    *,
    format: str | None = None,
    encoding: str | None = None,
    scheme: str | None = None,
    offsets: str | None = None,
    text_column: str | None = None,
) -> Iterator[Document]:
    """Stream the documents of a file, a folder, an archive or "-" (standard input), in order.

    The options force what is otherwise detected. Empty records are kept, so that results stay
    aligned with the input. Repairs are logged as warnings when the reading ends.

    A pipe's lines are yielded as they arrive, so its format is judged by the first line alone:
    JSON lines or UER if that is unmistakable, and otherwise plain text.
    """
    options = ReadOptions(
        format=format, encoding=encoding, scheme=scheme, offsets=offsets, text_column=text_column
    )
    for part in read_in_parts(path, options):
        yield from part


def read_in_parts(
    path: StrPath, options: ReadOptions, purpose: Purpose = "read"
) -> Iterator[list[Document]]:
    """`read_corpus`, some documents at a time. From a pipe, those that have arrived so far.

    If the purpose is "tag", a record's labels need not be read, and are never a fault.
    """
    diagnostics, entities = Diagnostics(name_of(path), options.scheme), 0
    for file, reader in corpus_files(path, options, diagnostics, purpose):
        for segment in reader.segments(file, _PART_BYTES):
            diagnostics.file = file.name
            documents = list(reader.documents(segment, diagnostics))
            entities += sum(len(document.entities or ()) for document in documents)
            yield documents
    letters = frozenset(diagnostics.letters)
    reading = Reading(name_of(path), entities=entities, letters=letters, found=diagnostics.found)
    if purpose != "tag":
        reading.check()
    for warning in reading.warnings():
        log.warning(warning)
