"""What `check` returns."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, Self

from lattice.drawing.languages import say
from lattice.errors import spelled

Status = Literal["pass", "warn", "fail"]
STATUSES: tuple[Status, ...] = ("pass", "warn", "fail")  # from best to worst
EXAMPLES = 3  # under one finding
COMMONEST = 20  # in the lists of missed entities, crossing words and worst terms


@dataclass(frozen=True)
class Example:
    """A place: a sample, as `inspect --split --index` finds it, or a file and maybe a line."""

    text: str
    split: str | None = None
    index: int | None = None
    file: str | None = None
    line: int | None = None

    @property
    def place(self) -> str:
        if self.file is None:
            return f"{self.split} {self.index}"
        return self.file if self.line is None else say("{}, line {}", self.file, self.line)

    def __str__(self) -> str:
        return f"{self.place}: {self.text}"


@dataclass(frozen=True)
class Finding:
    """One line of the report. `count` is how many of what `name` names were found."""

    name: str
    status: Status
    count: int
    message: str
    examples: tuple[Example, ...] = ()


@dataclass(frozen=True)
class Frequent:
    """A text, how often it occurs, and the first sample that has it."""

    text: str
    count: int
    split: str
    index: int


@dataclass(frozen=True)
class SplitFigures:
    documents: int
    samples: int
    characters: int
    words: int
    entities: int
    shared_with_train: int  # documents whose whole text is also a train document's
    tokens: Mapping[str, int]  # percentiles of characters plus words in a sample
    token_histogram: tuple[int, ...] = field(repr=False)  # per length, the samples that have it


@dataclass(frozen=True)
class LabelFigures:
    entities: Mapping[str, int]  # per split
    matched: int  # entities that a lexicon word matches exactly
    one_character: int  # entities too short for any word to match
    coverage: float  # matched, as a share of all
    missed: tuple[Frequent, ...]  # the commonest of the rest

    @property
    def total(self) -> int:
        return sum(self.entities.values())


@dataclass(frozen=True)
class WrongTerm:
    """How often a dictionary's term is and is not a gold entity, and where it first is not."""

    text: str
    label: str
    wrong: int
    right: int
    split: str
    index: int


@dataclass(frozen=True)
class DictionaryFigures:
    name: str
    labels: tuple[str, ...]
    splits: Mapping[str, Mapping[str, Any]]  # per labelled split, the scores that `evaluate` gives
    worst_terms: tuple[WrongTerm, ...]  # in train and dev, by `wrong - right`

    @property
    def fairest_split(self) -> str:
        """The dictionary may have been made from train, and test is kept for the end."""
        return next(split for split in ("dev", "train", "test") if split in self.splits)


@dataclass(frozen=True)
class Report:
    """A model has no figures, and nor has a dataset that fails."""

    checks: tuple[Finding, ...]
    splits: Mapping[str, SplitFigures] = field(default_factory=dict)
    labels: Mapping[str, LabelFigures] = field(default_factory=dict)
    crossing_words: tuple[Frequent, ...] = ()
    dictionaries: tuple[DictionaryFigures, ...] = ()

    @property
    def status(self) -> Status:
        """The worst of the checks'."""
        return max((finding.status for finding in self.checks), key=STATUSES.index)

    def commonest_missed(self, most: int) -> list[tuple[str, Frequent]]:
        return commonest_missed(self.labels, most)

    def spelled(self) -> Self:
        """With the options in its messages as they are typed in a shell."""

        def flag(name: str, _: object) -> str:
            return f"--{name.replace('_', '-')}"

        checks = (replace(each, message=spelled(each.message, flag)) for each in self.checks)
        return replace(self, checks=tuple(checks))

    def to_dict(self) -> dict[str, Any]:
        """What `lattice check --json` prints."""
        record = {"status": self.status, **asdict(self)}
        for split in record["splits"].values():
            del split["token_histogram"]
        return record


def commonest_missed(labels: Mapping[str, LabelFigures], most: int) -> list[tuple[str, Frequent]]:
    """The entities that the lexicon lacks, over all labels, each after its label."""
    missed = [(label, entity) for label, figures in labels.items() for entity in figures.missed]
    return sorted(missed, key=lambda pair: -pair[1].count)[:most]
