"""One sample as plain Python values, for looking at."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from lattice.corpus.documents import Entity

if TYPE_CHECKING:
    from lattice.lexicon.lexicon import Lexicon

WordLabels = Mapping[int, tuple[str, ...]]  # by id or place, of the words that have any


class Word(NamedTuple):
    """A matched word: `text[head : tail + 1]` of its sample."""

    word: str
    head: int
    tail: int
    id: int | None = None  # None without a dataset
    labels: tuple[str, ...] = ()  # what its dictionaries call it

    def to_dict(self) -> dict[str, Any]:
        place = {"word": self.word, "head": self.head, "tail": self.tail, "id": self.id}
        return place | ({"labels": list(self.labels)} if self.labels else {})


@dataclass(frozen=True, slots=True)
class Sample:
    """A document, or a window of a long one.

    `entities` is every gold entity that starts in the sample, placed in the sample's own text, or
    None if the document is unlabelled. One that a cut crosses ends beyond the text.
    """

    text: str
    doc: int
    offset: int
    words: tuple[Word, ...]
    entities: tuple[Entity, ...] | None = None

    def to_dict(self) -> dict[str, Any]:
        """What `lattice inspect --json` prints."""
        return {
            "text": self.text,
            "doc": self.doc,
            "offset": self.offset,
            "words": [word.to_dict() for word in self.words],
            "entities": [
                {"start": e.start, "end": e.end, "label": e.label, "text": self._covered(e)}
                for e in self.entities or ()
            ],
        }

    def _covered(self, entity: Entity) -> str:
        return self.text[entity.start : entity.end]

    def _repr_html_(self) -> str:
        from lattice.drawing.pictures import notebook_picture

        return notebook_picture(self.text, self.entities or (), self.words)


def matched_words(lexicon: "Lexicon", text: str, shift: int = 0) -> tuple[Word, ...]:
    """The words in any text, with their places moved by `shift`."""
    matches = lexicon.match(text)
    labels = lexicon.labels([match.row for match in matches]).named(lexicon.label_names)
    return tuple(
        Word(match.word, shift + match.head, shift + match.tail, None, labels.get(place, ()))
        for place, match in enumerate(matches)
    )


def sample_of(row: dict[str, Any], labels: WordLabels) -> Sample:
    """The sample in one row of a shard."""
    text, n = row["text"], len(row["text"])
    places = zip(row["head"][n:], row["tail"][n:], row["token_ids"][n:], strict=True)
    words = tuple(
        Word(text[head : tail + 1], head, tail, id, labels.get(id, ())) for head, tail, id in places
    )
    entities = None if row["entities"] is None else tuple(entities_of(row))
    return Sample(text, row["doc"], row["offset"], words, entities)


def entities_of(row: dict[str, Any], shift: int = 0) -> list[Entity]:
    return [Entity(e["start"] + shift, e["end"] + shift, e["label"]) for e in row["entities"]]
