"""Results as tagged text, for tools that take columns or UER-py's predictions."""

import csv
import io
import logging
import re
from collections.abc import Iterable, Iterator, Sequence

from lattice.corpus.diagnostics import quoted
from lattice.corpus.documents import Entity
from lattice.corpus.nesting import outermost, overlap
from lattice.corpus.options import SCHEMES, scheme_named
from lattice.corpus.writers import Output
from lattice.corpus.writers.records import Parts, Record, Span
from lattice.errors import Hint, LatticeError

log = logging.getLogger(__name__)


def tagged_text(parts: Parts, output: Output) -> Iterator[bytes]:
    scheme, is_uer = output.scheme or "BIO", output.format == "uer"
    if is_uer:
        yield b"text_a\tlabel\tpredicted\tscore\n" if output.to_correct else b"pred_label\n"
    for part in counting_nested(parts, "To keep them, use {output_format}."):
        lines = []
        for record in part:
            text = record.document.text
            tags = tags_of(text, outermost(record.entities), scheme)
            if output.to_correct:
                lines.append(_to_correct(record, tags, is_uer=is_uer))
            else:
                lines.append(" ".join(tags) + "\n" if is_uer else _rows(text, tags))
        yield "".join(lines).encode(errors="backslashreplace")


def tags_of(text: str, entities: Iterable[Span | Entity], scheme: str) -> list[str]:
    """Each character's tag, for entities that do not overlap."""
    first, middle, last, only = tuple(SCHEMES[scheme_named(scheme)])
    tags = ["O"] * len(text)
    for entity in entities:
        label, width = re.sub(r"\s", "_", entity.label), entity.end - entity.start
        letters = only if width == 1 else first + middle * (width - 2) + last
        tags[entity.start : entity.end] = [f"{letter}-{label}" for letter in letters]
    return tags


def counting_nested(parts: Parts, hint: str) -> Parts:
    """The same parts. After the last, a warning counts the entities that tags cannot hold."""
    dropped = 0
    for part in parts:
        yield part
        dropped += sum(len(r.entities) - len(outermost(r.entities)) for r in part)
    if dropped:
        cause = f"Tags cannot nest, so they leave out entities inside another: {dropped:,}."
        log.warning(Hint(f"{cause} {hint}", output_format="json"))


def _rows(text: str, tags: Sequence[str]) -> str:
    return (
        "".join(f"{character}\t{tag}\n" for character, tag in zip(text, tags, strict=True)) + "\n"
    )


def _to_correct(record: Record, tags: Sequence[str], *, is_uer: bool) -> str:
    """The gold's tags, with the model's view in two comments, or in two more columns."""
    text, score = record.document.text, "" if record.score is None else record.score
    if overlap(record.entities):  # the file would replace the gold with less
        cause = f"tags cannot hold the nested gold entities of {quoted(text)}"
        raise LatticeError(cause, "Write the file to correct as .xlsx or .jsonl.")
    if not is_uer:
        return f"# predicted = {record.summary}\n# score = {score}\n{_rows(text, tags)}"
    row = [" ".join(text), " ".join(tags), record.summary, score]
    csv.writer(line := io.StringIO(), delimiter="\t").writerow(row)
    return line.getvalue().removesuffix("\r\n") + "\n"
