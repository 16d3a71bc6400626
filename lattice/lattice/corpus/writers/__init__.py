"""Predictions in the forms that other tools take. Each streams, some documents at a time."""

import logging
from collections.abc import Iterator, Sequence

from lattice.corpus.writers import records, sheets
from lattice.corpus.writers.results import Results
from lattice.corpus.writers.tags import UER_HEADER, columns, uer
from lattice.errors import Hint

log = logging.getLogger(__name__)


def as_text(
    results: Results, format: str, labels: Sequence[str], scheme: str | None = None
) -> Iterator[str]:
    """Any format but xlsx, as one string for each part of `results`, between a head and a tail."""
    match format:
        case "json":
            results = _counting(results, "The key `entities` has them.") if scheme else results
            return records.json_lines(results, scheme)
        case "doccano":
            return records.doccano(results)
        case "label-studio":
            return records.label_studio(results, labels)
        case "csv" | "tsv":
            return sheets.delimited(results, labels, "," if format == "csv" else "\t")
    hint = "To keep them, use {output_format}, or any other format of spans."
    return _tagged(_counting(results, hint), format, scheme or "BIO")


def _tagged(results: Results, format: str, scheme: str) -> Iterator[str]:
    write = uer if format == "uer" else columns
    yield UER_HEADER if format == "uer" else ""
    for part in results:
        yield "".join(write(result.flat, scheme) for result in part)


def _counting(results: Results, hint: str) -> Results:
    """The same results. After the last, a warning counts the entities that tags cannot hold."""
    dropped = 0
    for part in results:
        yield part
        dropped += sum(len(r.entities) - len(r.flat.entities or ()) for r in part if r.overlaps)
    if dropped:
        cause = f"Tags cannot nest, so they leave out entities inside another: {dropped:,}."
        log.warning(Hint(f"{cause} {hint}", output_format="json"))
