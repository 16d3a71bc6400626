"""Results in the forms that other tools take. Each writer streams, some documents at a time.

The command line imports this module to list the formats, so the writers load only when used.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple, Self

from lattice.corpus.options import SCHEMES, scheme_named
from lattice.errors import Hint, LatticeError

if TYPE_CHECKING:
    from lattice.corpus.documents import Document
    from lattice.corpus.writers.records import Parts

_SUFFIXES = {
    "json": ".jsonl",
    "columns": ".conll",
    "uer": ".tsv",
    "csv": ".csv",
    "tsv": ".tsv",
    "xlsx": ".xlsx",
    "parquet": ".parquet",
    "doccano": ".jsonl",
    "label-studio": ".json",
}
FORMATS = tuple(_SUFFIXES)

_BY_EXTENSION = {
    **{name: name for name in ("csv", "tsv", "xlsx", "parquet")},
    **dict.fromkeys(("conll", *map(str.lower, SCHEMES)), "columns"),
}
# JSON lines under one of these names would be a file that nothing opens.
_NOT_WRITTEN = ("xls", "xlsm", "ods", "html", "zip", "gz", "bz2", "xz")
_JSON = ("json", "doccano", "label-studio")
# In UTF-8, the characters that a terminal would obey or a reader would break a line at.
_CONTROLS = re.compile(rb"\x7f|\xc2[\x80-\x9f]|\xe2(?:\x80[\xa8-\xae]|\x81[\xa6-\xa9])")
_ALL_CONTROLS = re.compile(rb"[\x00-\x08\x0b-\x1f]|" + _CONTROLS.pattern)


class Result(NamedTuple):
    """A document as it was read, with a model's entities, such as a `Prediction`'s."""

    document: "Document"
    entities: Sequence[Any]  # by start, then longest first
    score: float | None = None  # in a file to correct, how much the gold is in doubt


@dataclass(frozen=True)
class Output:
    """How results are written.

    In a file `to_correct`, the editable entities are the document's own, and the model's stand
    beside them as `predicted`.
    """

    format: str = "json"
    scheme: str | None = None  # of tags
    redact: bool = False
    to_correct: bool = False

    @classmethod
    def choose(
        cls,
        path: Path | None,
        format: str | None = None,
        scheme: str | None = None,
        *,
        redact: bool = False,
        to_correct: bool = False,
    ) -> Self:
        """The format and scheme that are given, or else those that the file's extension names."""
        extension = path.suffix[1:].lower() if path else ""
        if format is None and extension in _NOT_WRITTEN:
            hint = "End the name in .jsonl, .csv, .xlsx or .parquet."
            raise LatticeError(f".{extension} files are not written", hint, path)
        format = format or _BY_EXTENSION.get(extension, "json")
        if format not in FORMATS:
            raise LatticeError(f"unknown format {format!r}", f"Use {', '.join(FORMATS)}.")
        if path is None and format in ("xlsx", "parquet"):
            hint = Hint("Add {output}.", output=f"FILE.{format}")
            raise LatticeError(f"{format} output needs a file", hint)
        if scheme and format not in ("json", "columns", "uer"):
            hint = Hint("Leave out {output_scheme}.", output_scheme=...)
            raise LatticeError(f"{format} holds spans, not tags", hint)
        if not scheme and format == "columns" and extension.upper() in SCHEMES:
            scheme = extension
        format = "tsv" if (format, extension) == ("csv", "tsv") else format
        return cls(format, scheme and scheme_named(scheme), redact, to_correct)

    @property
    def suffix(self) -> str:
        return _SUFFIXES[self.format]


def write_results(
    results: Iterable[Sequence[Result]],
    file: Path | BinaryIO,
    output: Output,
    labels: Sequence[str],
    *,
    ids: bool = False,
    source: Path | None = None,
) -> None:
    """Write results, which come in parts. Each part is flushed, so a pipe is answered at once.

    The last two options give every Parquet file of one job the same columns, whatever it holds:
    `ids` says that the tagger can give ids, and `source` is the file that was tagged.
    """
    from lattice.corpus.writers.records import records_of

    parts: Parts = (records_of(part, to_correct=output.to_correct) for part in results)
    if output.to_correct:  # the gold may have labels that the model lacks
        parts = list(parts)
        gold = {span.label for part in parts for record in part for span in record.entities}
        labels = [*labels, *sorted(gold - {*labels})]
    if output.redact:
        from lattice.corpus.writers.redaction import redacted

        parts = map(redacted, parts)
    with file.open("wb") if isinstance(file, Path) else nullcontext(file) as stream:
        if output.format == "xlsx":
            from lattice.corpus.writers.sheets import write_workbook

            write_workbook(parts, stream, output, labels)
        elif output.format == "parquet":
            from lattice.corpus.writers.parquet import write_parquet

            write_parquet(parts, stream, output, ids=ids and not output.redact, source=source)
        else:
            for data in _encoded(parts, output, labels):
                stream.write(_printable(data, output.format, terminal=stream.isatty()))
                stream.flush()


def _encoded(parts: "Parts", output: Output, labels: Sequence[str]) -> Iterator[bytes]:
    from lattice.corpus.writers import json, tags

    match output.format:
        case "json":
            return json.json_lines(parts, output.scheme)
        case "doccano":
            return json.doccano(parts)
        case "label-studio":
            return json.label_studio(parts, labels)
        case "columns" | "uer":
            return tags.tagged_text(parts, output)
    from lattice.corpus.writers.sheets import delimited

    return delimited(parts, output, labels)


def _printable(data: bytes, format: str, *, terminal: bool) -> bytes:
    """Control characters become escapes on a terminal, and in JSON, where that changes nothing."""
    if format in _JSON:
        return _CONTROLS.sub(_escape, data)
    if terminal:
        lines = data.removeprefix("\ufeff".encode()).replace(b"\r\n", b"\n")
        return _ALL_CONTROLS.sub(_escape, lines)
    return data


def _escape(found: re.Match[bytes]) -> bytes:
    return b"\\u%04x" % ord(found[0].decode())
