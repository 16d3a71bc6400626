"""What reading found: the form of the files, and all that was skipped or repaired."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from lattice.corpus.tags import scheme_of
from lattice.errors import Hint, LatticeError

EXAMPLES = 3
MAX_MISMATCHED = 0.05  # of a corpus's spans; more than that, and its offsets cannot be trusted
FIX_SPANS = "Fix the span: docs/formats.md says how each shape counts its offsets."
_COUNTED = ("files", "documents", "characters", "entities")
_UNITED = ("labelled", "formats", "encodings", "compressions", "letters")

# The keys are stored in datasets' manifests.
MEANINGS = {
    "empty_records": "empty records, skipped",
    "unannotated_tasks": "tasks that nobody annotated, skipped",
    "rejected_tasks": "tasks that the annotator rejected or ignored, skipped",
    "missing_texts": "records that lack the text's key, read as empty",
    "other_annotations": "tasks with several annotations, of which one was read",
    "disagreements": "texts that annotators labelled differently, of which one version was read",
    "other_labels": "records with keys or spans that were not read as labels",
    "unread_labels": "what may be labels, in a shape that is not read",
    "unread_marks": "files read as plain text, in which a few lines have marked entities",
    "single_characters": "files read as plain text, with one character on each line",
    "files_left_out": "files left out",
    "comments": "comment rows, skipped",
    "empty_tokens": "empty tokens, read as a space",
    "orphan_tags": "tags that continue no entity, read as opening one",
    "unclosed_entities": "entities left open, closed at their last tag",
    "converted_offsets": "records whose offsets were converted to fit the spans' own text",
    "corrected_mentions": "rows whose columns of mentions were followed, and not their JSON",
    "moved_spans": "spans whose offsets miss their own text, placed by that text",
    "mismatched_spans": "spans whose own text is not in the text, skipped unless it is nearly so",
    "padded_spans": "spans that begin or end in white space, so their offsets may be wrong",
    "missing_mentions": "mentions that are not where the file says, skipped",
    "empty_spans": "empty spans, skipped",
    "discontinuous_spans": "spans in several pieces, skipped",
    "unpaired_marks": "marks that open or close no entity, kept as text",
    "repeated_spans": "spans given twice, counted once",
    "overlapping_spans": "nested or overlapping spans, which only the span decoder learns",
    "crossing_spans": "spans that begin inside another and end beyond it, so no model gives both",
    "lone_surrogates": "texts with half a UTF-16 pair, which was replaced by U+FFFD",
}
# These are counted in a build's summary, but are no cause for a warning.
INTENDED = {"comments", "corrected_mentions", "overlapping_spans"}
_ADVICE = {
    "unread_labels": Hint("docs/formats.md shows the shapes that are read."),
    "unread_marks": Hint("To read the marks as entities, add {format}.", format="inline"),
    "single_characters": Hint("To join them into sentences, add {format}.", format="columns"),
}


@dataclass(frozen=True)
class Example:
    file: str
    line: int | None
    found: str

    def __str__(self) -> str:
        place = self.file if self.line is None else f"{self.file}, line {self.line}"
        return f"{place}: {self.found}" if self.found else place


@dataclass(frozen=True)
class Finding:
    count: int = 0
    examples: tuple[Example, ...] = ()  # the first few

    def __add__(self, later: "Finding") -> "Finding":
        return Finding(self.count + later.count, (self.examples + later.examples)[:EXAMPLES])


@dataclass
class Diagnostics:
    """Collects findings while `file` is read."""

    file: str
    scheme: str | None = None  # the scheme that tags must keep to, if the user named one
    building: bool = False  # a build skips empty records, and needs the rest labelled alike
    letters: set[str] = field(default_factory=set)  # the tag letters seen
    found: dict[str, Finding] = field(default_factory=dict)

    def add(self, kind: str, line: int | None, found: str = "") -> None:
        self.add_many(kind, 1, lambda _: (line, found))

    def add_many(
        self, kind: str, count: int, example: Callable[[int], tuple[int | None, str]]
    ) -> None:
        """Count findings. `example(i)` gives the line of the i-th, and what stands there."""
        if count:
            examples = (Example(self.file, *example(i)) for i in range(min(count, EXAMPLES)))
            self.found[kind] = self.found.get(kind, Finding()) + Finding(count, tuple(examples))


@dataclass(frozen=True)
class Reading:
    """The account of one file, folder or archive, or of a slice of it."""

    file: str
    labelled: bool = False
    files: int = 0
    documents: int = 0
    characters: int = 0
    entities: int = 0
    formats: frozenset[str] = frozenset()
    encodings: frozenset[str] = frozenset()
    compressions: frozenset[str] = frozenset()
    letters: frozenset[str] = frozenset()
    found: Mapping[str, Finding] = field(default_factory=dict)
    # Of one slice only: its files, and how many documents each gave.
    file_documents: tuple[tuple[str, int], ...] = field(default=(), compare=False)

    def merge(self, later: "Reading") -> "Reading":
        """This account followed by that of the next slice."""
        counts = {key: getattr(self, key) + getattr(later, key) for key in _COUNTED}
        unions = {key: getattr(self, key) | getattr(later, key) for key in _UNITED}
        found = dict(self.found)
        for kind, finding in later.found.items():
            found[kind] = found.get(kind, Finding()) + finding
        return replace(self, found=found, file_documents=(), **counts, **unions)

    @property
    def format(self) -> str:
        return ", ".join(sorted(self.formats)) or "text"

    @property
    def encoding(self) -> str:
        return ", ".join(sorted(self.encodings)) or "utf-8"

    @property
    def compression(self) -> str | None:
        return ", ".join(sorted(self.compressions)) or None

    @property
    def scheme(self) -> str | None:
        return scheme_of(self.letters)

    @property
    def notes(self) -> dict[str, Finding]:
        """The findings, in a fixed order. Only a scheme with closing tags can leave one out."""
        idle = None if self.letters & {"E", "L"} else "unclosed_entities"
        return {kind: self.found[kind] for kind in MEANINGS if kind in self.found and kind != idle}

    def warnings(self) -> Iterator[Hint]:
        for kind, finding in self.notes.items():
            if kind in INTENDED:
                continue
            lines = [
                f"{self.file}: {MEANINGS[kind]}: {finding.count:,}",
                *map(str, finding.examples),
            ]
            advice = _ADVICE.get(kind, Hint(""))
            yield Hint("\n  ".join([*lines, advice.template]).rstrip(), **advice.options)

    def check(self) -> None:
        """Refuse what only a whole corpus shows to be wrong. Call it after the last slice."""
        wrong = self.found.get("mismatched_spans", Finding())
        # A language model's offsets were never trusted: its spans are placed by their text.
        moved = self.found.get("moved_spans", Finding())
        if wrong.count > max(MAX_MISMATCHED * self.entities, moved.count):
            first = wrong.examples[0]
            cause = f"{first.found}; spans that differ so: {wrong.count:,}"
            raise LatticeError(cause, FIX_SPANS, first.file, first.line)

    def to_json(self) -> dict[str, Any]:
        detected = ("file", "format", "encoding", "compression", "scheme", "labelled")
        notes = {
            kind: {
                "meaning": MEANINGS[kind],
                "count": finding.count,
                "examples": [asdict(example) for example in finding.examples],
            }
            for kind, finding in self.notes.items()
        }
        return {**{key: getattr(self, key) for key in detected + _COUNTED}, "notes": notes}


def quoted(value: object) -> str:
    """A user's value, short enough for a message."""
    shown = repr(value[:60] if isinstance(value, str) else value)
    return shown if len(shown) <= 60 else f"{shown[:58]}…"
