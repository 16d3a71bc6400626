"""UER-py: one sentence per row, as `tokens TAB tags`, under the header `text_a TAB label`."""

from contextlib import suppress
from dataclasses import dataclass, replace

from lattice.corpus.diagnostics import quoted
from lattice.corpus.formats.dialect import cells
from lattice.corpus.formats.reader import CORRECTIONS, CorpusFile, NotCorpusError, or_text
from lattice.corpus.formats.records import Record, RecordReader, split_tokens, tagged
from lattice.corpus.tags import parse_tag, split_tags
from lattice.errors import LatticeError

_TEXT_NAMES = ("text_a", "text", "sentence", "tokens", "words")
_TAG_NAMES = ("label", "labels", "tags", "ner_tags", "pred_label", "bio_anno")
_SEPARATORS = ("\t", ",", ";", "|")


@dataclass(frozen=True, kw_only=True)
class Uer(RecordReader):
    format = "uer"
    options = ("encoding", "scheme")
    separator: str = "\t"
    header: tuple[str, ...] = ()
    text: int = 0  # the columns
    tags: int | None = 1

    @classmethod
    def recognizes(cls, file: CorpusFile) -> bool:
        return bool(_with_header(file)) or (not file.eager and _are_tagged(file.rows, "\t", -1))

    @classmethod
    def open(cls, file: CorpusFile) -> "Uer":
        reader = _with_header(file) or cls()
        records = []
        for row in filter(reader.is_record, file.rows[:50]):
            with suppress(LatticeError):  # raised again, with its line, when the row is read
                records.append(reader.parse(row))
        variant = CORRECTIONS if "predicted" in reader.header else ""
        return replace(reader, variant=variant, positions=reader.settled(records).positions)

    def is_record(self, line: str) -> bool:
        if len(line) < 200 and _names(line, self.separator) == self.header:
            return False
        return super().is_record(line) or self.separator in line

    def parse(self, line: str) -> Record:
        width = len(self.header) or 2
        fields = cells(line, self.separator) if width > 1 else [line]
        if not "".join(fields).strip():
            return tagged([], [] if self.labelled else None)
        while len(fields) > width and not fields[-1].strip():
            fields.pop()
        if len(fields) != width:
            raise LatticeError(
                f"the row {quoted(line)} has {len(fields)} fields where {width} are needed",
                or_text("A row is the tokens, a tab, then their tags."),
            )
        if self.tags is None:
            return tagged(split_tokens(fields[self.text], None), None)
        tags = split_tags(fields[self.tags])
        return tagged(split_tokens(fields[self.text], len(tags)), tags)


def _with_header(file: CorpusFile) -> Uer | None:
    for separator in _SEPARATORS if file.rows else ():
        header = _names(file.rows[0], separator)
        if header == ("pred_label",) and not file.eager:
            hint = "Put each text beside its tags, under the header text_a TAB pred_label."
            raise NotCorpusError("UER-py's predictions, which hold no text", hint, file.name)
        text = next((header.index(name) for name in _TEXT_NAMES if name in header), None)
        tags = next((header.index(name) for name in _TAG_NAMES if name in header), None)
        if text is None:
            continue
        # Other names than text_a could head columns of tokens, or be a line of plain text.
        sure = file.options.format or "text_a" in header
        if sure or (tags is not None and _are_tagged(file.rows[1:], separator, tags)):
            return Uer(
                labelled=tags is not None, separator=separator, header=header, text=text, tags=tags
            )
    return None


def _names(line: str, separator: str) -> tuple[str, ...]:
    names = cells(line.lstrip("\ufeff").rstrip(f"{separator} "), separator)
    return tuple(name.strip().lower().replace(" ", "_") for name in names)


def _are_tagged(rows: list[str], separator: str, column: int) -> bool:
    """Whether most rows hold several tags in that column."""
    table = [cells(row.rstrip(), separator) for row in rows[:50]]
    lists = [split_tags(row[column][:200])[:8] for row in table if len(row) > max(1, column)]
    return 2 * sum(sum(map(bool, map(parse_tag, tags))) > 1 for tags in lists) >= len(table) > 0
