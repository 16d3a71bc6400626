"""Records with each mention replaced by `[LABEL]`, wherever it occurs in the text or a field."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import groupby
from typing import Any

from lattice.characters import HALF_WIDTH
from lattice.corpus.documents import ArrowRow, Document
from lattice.corpus.mentions import occurrences
from lattice.corpus.tabular.rows import SheetRow
from lattice.corpus.writers.records import Record, Span, python_values

LONG = 6  # characters; such a mention is not within a number or a word by chance

_RUN = re.compile(r"\d\d|[a-zß-ɏ]{2}")
_NUMBER = re.compile(r"[\d\s.,:/%+-]+")  # or a date or a time


@cache
def _folding() -> dict[int, int]:
    """One width and one case. Each character stays one, so offsets hold."""
    lower = {code: chr(HALF_WIDTH.get(code, code)).lower() for code in (*range(0x530), *HALF_WIDTH)}
    return {code: ord(character[0]) for code, character in lower.items()}


class _Redactor:
    """Removes the mentions of one record, in any width and case.

    A short mention is in many a longer word or number by chance, as 6 is in 16 and in 2024-05-06.
    There it is left, except where the record's text has it exactly.
    """

    def __init__(self, record: Record) -> None:
        self._document = record.document
        self._written = {entity.text for entity in record.entities}
        self._mentions = {entity.text.translate(_folding()): entity for entity in record.entities}
        self.text, self.entities = self._replaced(record.document.text, record.entities)

    def field(self, key: str, value: Any) -> Any:
        if (key,) != self._document.read_from[:1]:
            return self.value(value)
        # Tokens, or a text with marks, spell a mention in ways that no search would find.
        return self.text if value == self._document.text else None

    def value(self, value: Any) -> Any:
        """The value without its mentions. A number or date that holds one becomes None."""
        if value is None or isinstance(value, bool) or not self._mentions:
            return value
        if isinstance(value, str):
            text, found = self._replaced(value)
            return text if found else value
        if isinstance(value, bytes):
            text = self.value(value.decode(errors="surrogateescape"))
            return text.encode(errors="surrogateescape")
        if isinstance(value, dict):
            return {self.value(key): self.value(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            items = type(value)(map(self.value, value))
            is_tokens = all(isinstance(item, str) for item in items)
            return None if is_tokens and self._split_over(items) else items
        return None if any(self._occurrences(str(value))) else value

    def _split_over(self, tokens: Sequence[str]) -> bool:
        """Whether a mention runs from one token into the next."""
        whole = sum(len(list(self._occurrences(token))) for token in tokens)
        return len(list(self._occurrences("".join(tokens)))) > whole

    def _occurrences(self, text: str, *, is_own: bool = False) -> Iterator[tuple[int, int, Span]]:
        folded = text.translate(_folding())
        for mention, entity in self._mentions.items():
            for start in occurrences(folded, mention) if mention in folded else ():
                end = start + len(mention)
                is_sure = len(mention) >= LONG or (is_own and text[start:end] in self._written)
                if is_sure or _stands_alone(folded, start, end):
                    yield start, end, entity

    def _replaced(self, text: str, own: Sequence[Span] = ()) -> tuple[str, list[Span]]:
        """The new text and its placeholders. No character of any occurrence is left."""
        found = [*((e.start, e.end, e) for e in own), *self._occurrences(text, is_own=bool(own))]
        pieces, placeholders, read, written = [], [], 0, 0
        for start, end, entity in sorted(found, key=lambda each: (each[0], -each[1])):
            if end > read:
                before, mark = text[read:start], f"[{entity.label}]"
                pieces += [before, mark]
                read, written = end, written + len(before) + len(mark)
                # An entry's id and name would say who it was.
                span = Span(written - len(mark), written, entity.label, mark, entity.score)
                placeholders.append(span)
        return "".join(pieces) + text[read:], placeholders


def _stands_alone(text: str, start: int, end: int) -> bool:
    if _NUMBER.fullmatch(text):
        return text.strip() == text[start:end]
    return not any(edge and _RUN.match(text, edge - 1) for edge in (start, end))


def redacted(part: list[Record]) -> list[Record]:
    """The records without their mentions. Their entities are the placeholders."""
    records = []
    for _, group in groupby(part, lambda record: id(getattr(record.document.fields, "batch", 0))):
        documents, redactors = zip(*((r.document, _Redactor(r)) for r in group), strict=True)
        fields = _fields(documents, redactors)
        for document, redactor, each in zip(documents, redactors, fields, strict=True):
            id_ = redactor.value(document.id)
            document = replace(document, text=redactor.text, entities=None, id=id_, fields=each)
            records.append(Record(document, redactor.entities))
    return records


def _fields(documents: Sequence[Document], redactors: Sequence[_Redactor]) -> Iterator[Any]:
    """The new fields of documents, which are all rows of one Arrow batch if any is."""
    if rows := [each.fields for each in documents if isinstance(each.fields, ArrowRow)]:
        batch = _batch(rows, redactors)
        yield from (ArrowRow(batch, index) for index in range(len(rows)))
        return
    for document, redactor in zip(documents, redactors, strict=True):
        fields = document.fields
        if isinstance(fields, SheetRow):
            cells = [list(map(redactor.value, row)) for row in fields.rows]
            for row in cells:
                row[fields.header.keys[document.read_from[0]]] = redactor.text
            yield SheetRow(fields.header, cells)
        else:
            yield fields and {key: redactor.field(key, value) for key, value in fields.items()}


def _batch(rows: Sequence[ArrowRow], redactors: Sequence[_Redactor]) -> Any:
    import pyarrow as pa

    from lattice.corpus.writers.parquet import arrow_table

    table, columns = arrow_table(rows), []
    for name, column in zip(table.column_names, table.columns, strict=True):
        before = python_values(column)
        after = [r.field(name, value) for r, value in zip(redactors, before, strict=True)]
        if after == before:
            columns.append(column.combine_chunks())
            continue
        try:
            columns.append(pa.array(after, column.type))
        except pa.ArrowException:  # the type cannot hold a placeholder
            kept = [i if after[i] == before[i] else None for i in range(len(rows))]
            columns.append(column.combine_chunks().take(pa.array(kept, pa.int64())))
    return pa.record_batch(columns, table.column_names, metadata=table.schema.metadata)
