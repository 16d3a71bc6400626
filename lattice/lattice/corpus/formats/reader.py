"""What every format builds on: a file that can be looked into, and the reader of its records."""

import pickle
import re
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import Any, ClassVar, Literal

import numpy as np

from lattice.corpus.diagnostics import Diagnostics
from lattice.corpus.documents import Block, Document
from lattice.corpus.options import ReadOptions
from lattice.errors import Hint, LatticeError
from lattice.io.archives import Member
from lattice.io.text import FENCE, MAX_LINE, Text

MAX_RECORD = MAX_LINE  # bytes
SAMPLE_BYTES = 1 << 18
SAMPLE_LINES = 500
SAMPLE_WIDTH = 2000  # characters of a row, in a guess
LINE_END = re.compile(rb"\n")
_NOWHERE = re.compile(rb"\Z\n")
CORRECTIONS = "corrections"  # the variant of a file to correct: gold, beside a model's view

# A build takes texts and labels, `read_corpus` takes all, and tagging takes all but the labels.
Purpose = Literal["build", "read", "tag"]


class NotCorpusError(LatticeError):
    """A file is sound, but holds something other than documents."""


class UnreadLabelsError(NotCorpusError):
    """A file holds labels, in a form that no format reads."""


@dataclass(frozen=True)
class Segment:
    """Whole records of a file, in whatever form its reader reads."""

    data: bytes
    line: int = 1  # the number of its first line or row
    offset: int | None = None  # where `data` lies in the file's text, if it is a plain cut of it


class CorpusFile:
    """A file being read. A guess may look ahead in it as often as it likes.

    A pipe is `eager`, except in a build: each line is handed on as it arrives, so the file is
    judged by its first line alone.
    """

    def __init__(self, member: Member, options: ReadOptions, purpose: Purpose = "build") -> None:
        self.member = member
        self.name = member.name
        self.options = options
        self.purpose = purpose
        self.eager = member.live and purpose != "build"
        self.text: Text | None = None  # stays None for a binary format
        self.batches: Iterator[Any] = iter(())  # what a binary format's reader has opened
        self.companions: dict[str, bytes] = {}  # the UTF-8 of other files that belong with it
        self.findings: list[tuple[str, int, str]] = []  # of the guess: a kind, a line, a text
        self.first_line = 1  # of `sample`, once that is taken
        self._ahead: deque[bytes] = deque()

    @cached_property
    def _chunks(self) -> Iterator[bytes]:
        self.text = Text(self.member, self.options.encoding)
        return self.text.chunks()

    def look_ahead(self) -> Iterator[bytes]:
        """The text from its start, in chunks that `chunks` will give again."""
        for index in count():
            if index == len(self._ahead):
                if (chunk := next(self._chunks, None)) is None:
                    return
                self._ahead.append(chunk)
            yield self._ahead[index]

    def chunks(self) -> Iterator[bytes]:
        while self._ahead:
            yield self._ahead.popleft()
        yield from self._chunks

    @cached_property
    def sample(self) -> list[str]:
        """The first lines, from the first that is not blank. A very long one is cut short."""
        head, taken = bytearray(), 0
        for chunk in self.look_ahead():
            kept = chunk if head or self.eager else chunk.lstrip(b"\r\n")
            self.first_line += chunk.count(b"\n", 0, len(chunk) - len(kept))
            head += kept
            taken += len(chunk)
            if len(head) > SAMPLE_BYTES or taken > MAX_RECORD or (self.eager and b"\n" in head):
                break
        lines = head[:SAMPLE_BYTES].decode(errors="replace").split("\n", SAMPLE_LINES)
        if len(lines) > SAMPLE_LINES or (len(head) > SAMPLE_BYTES and len(lines) > 1):
            lines.pop()
        return [line.removesuffix("\r") for line in lines[: 1 if self.eager else None]]

    @cached_property
    def rows(self) -> list[str]:
        """The sample's lines that hold anything."""
        return list(filter(has_content, self.sample))

    @cached_property
    def numbered_rows(self) -> list[tuple[int, str]]:
        return [row for row in enumerate(self.sample, self.first_line) if has_content(row[1])]

    def cut(self, size: int, boundary: re.Pattern[bytes] = LINE_END) -> Iterator[Segment]:
        """The text in segments of about `size` bytes, each ending where a `boundary` does."""
        buffer, line, offset = bytearray(), 1, 0
        for chunk in self.chunks():
            searched = len(buffer) - 256  # a boundary may begin a little before the new chunk
            buffer += chunk
            goal = min(size, buffer.rfind(b"\n")) if self.eager else size
            while found := boundary.search(buffer, max(searched, goal, 0)):
                self._check_length(buffer, found.start(), size, boundary, line)
                data = bytes(memoryview(buffer)[: found.end()])
                del buffer[: len(data)]
                yield Segment(data, line, offset)
                line += int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
                offset, searched = offset + len(data), 0
            self._check_length(buffer, len(buffer) - 256, size, boundary, line)
        if buffer:
            self._check_length(buffer, len(buffer), size, boundary, line)
            yield Segment(bytes(buffer), line, offset)

    def whole(self) -> bytes:
        """The text as one record."""
        return b"".join(segment.data for segment in self.cut(0, _NOWHERE))

    def _check_length(
        self, buffer: bytearray, end: int, size: int, boundary: re.Pattern[bytes], line: int
    ) -> None:
        """Only the record that begins before `size` and reaches `end` can be too long."""
        if end > MAX_RECORD:
            start = max(
                (found.end() for found in boundary.finditer(buffer, 0, size + 256)), default=0
            )
            if end - start > MAX_RECORD:
                raise too_long(self.name, line + buffer.count(b"\n", 0, start))


@dataclass(frozen=True, kw_only=True)
class Reader(ABC):
    """All that was decided about a file, once, so that its segments can be read apart and agree."""

    format: ClassVar[str]
    options: ClassVar[tuple[str, ...]] = ("encoding",)  # those of `ReadOptions` that it obeys
    labelled: bool = True
    variant: str = ""  # for the user's eyes, such as "doccano"

    def __str__(self) -> str:
        return f"{self.format} ({self.variant})" if self.variant else self.format

    @classmethod
    @abstractmethod
    def recognizes(cls, file: CorpusFile) -> bool:
        """Whether a file looks like this format, going by its sample."""

    @classmethod
    def open(cls, file: CorpusFile) -> "Reader":
        """The reader of a file in this format, with its dialect settled from the first lines."""
        return cls()

    def segments(self, file: CorpusFile, size: int) -> Iterator[Segment]:
        return file.cut(size)

    @abstractmethod
    def documents(self, segment: Segment, diagnostics: Diagnostics) -> Sequence[Document]:
        """Every record of the segment, empty ones too."""

    def block(self, segment: Segment, diagnostics: Diagnostics) -> Block:
        """The segment's records as arrays, without those that are empty or were never annotated."""
        documents = self.documents(segment, diagnostics)
        return Block.of(
            [d for d in documents if not is_empty(d) and self.labelled == (d.entities is not None)]
        )


def batches(rows: Iterable[Any], size: int, length: Callable[[Any], int]) -> Iterator[Segment]:
    """Segments that each hold a pickled list, for a format that cannot be cut at a mere mark."""
    batch, filled = [], 0
    for row in rows:
        batch.append(row)
        if (filled := filled + length(row)) >= size:
            yield Segment(pickle.dumps(batch))
            batch, filled = [], 0
    if batch:
        yield Segment(pickle.dumps(batch))


def or_text(advice: str) -> Hint:
    """A hint for a fault that may only mean that the format was guessed wrongly."""
    return Hint(f"{advice} If this file is plain text, add {{format}}.".lstrip(), format="text")


def has_content(line: str) -> bool:
    return bool(line.strip()) and not FENCE.fullmatch(line)


def is_empty(document: Document) -> bool:
    return not document.entities and not document.text.strip()


def too_long(file: str, line: int) -> LatticeError:
    return LatticeError(
        f"a record is longer than the limit of {MAX_RECORD >> 20} MiB",
        "Cut it into documents. In columns, a blank line ends a sentence.",
        file,
        line,
    )
