"""Predictions in the forms that other tools take. Each streams, some documents at a time."""

from collections.abc import Iterator, Sequence

from lattice.corpus.documents import Document
from lattice.corpus.writers import records, sheets
from lattice.corpus.writers.results import Results
from lattice.corpus.writers.tags import UER_HEADER, columns, uer


def as_text(
    results: Results, format: str, labels: Sequence[str], scheme: str | None = None
) -> Iterator[str]:
    """Any format but xlsx, as one string for each part of `results`, between a head and a tail."""
    match format:
        case "json":
            return records.json_lines(results, scheme)
        case "doccano":
            return records.doccano(results)
        case "label-studio":
            return records.label_studio(results, labels)
        case "csv" | "tsv":
            return sheets.delimited(results, labels, "," if format == "csv" else "\t")
    return _tagged(results, format, scheme or "BIO")


def _tagged(results: Results, format: str, scheme: str) -> Iterator[str]:
    write = uer if format == "uer" else columns
    yield UER_HEADER if format == "uer" else ""
    for part in results:
        yield "".join(write(Document(r.document.text, r.spans), scheme) for r in part)
