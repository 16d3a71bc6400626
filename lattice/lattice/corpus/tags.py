"""Tag schemes, and the way between a tag on every token and spans."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from lattice.corpus.documents import Spans
from lattice.corpus.options import SCHEMES
from lattice.texts import Ints, Mask, ranges

NO_LABEL = "ENTITY"  # the label that a bare B or I gives
MAX_LABEL = 200  # characters

_PREFIXED = re.compile(
    rf"(?P<letter>[BIMELSU])(?:[-_](?P<label>\S{{1,{MAX_LABEL}}}))?", re.I | re.A
)
_SUFFIXED = re.compile(rf"(?P<label>\S{{2,{MAX_LABEL}}})[-_](?P<letter>[BIMELSU])", re.A)
_NEXT_TAG = r"(?=O(?![^,|\s])|[BIMELSU][-_])"
_TWO_TAGS = re.compile(rf"[,|]{_NEXT_TAG}")
_BETWEEN_TAGS = re.compile(rf"\x02|, ?{_NEXT_TAG}")


@dataclass(frozen=True, slots=True)
class Tag:
    letter: str  # upper case: O, or the token's place in its entity
    label: str = ""


OUTSIDE = Tag("O")


@lru_cache(maxsize=4096)
def parse_tag(written: str) -> Tag | None:
    """Read `B-ORG`, `B_ORG`, `b-org`, `ORG-B`, `B` or `O`. None if it is no tag."""
    if written in ("O", "o"):
        return OUTSIDE
    if not (found := _PREFIXED.fullmatch(written) or _SUFFIXED.fullmatch(written)):
        return None
    letter, name = found["letter"], found["label"] or ""
    if _TWO_TAGS.search(name) or not name.isprintable():
        return None
    # A tag written all in lower case stands for the usual one, all in upper case.
    return Tag(letter.upper(), name.upper() if written.islower() else name)


def split_tags(text: str) -> list[str]:
    """A sentence's tags, written with spaces, U+0002 or commas between them."""
    return (_BETWEEN_TAGS.sub(" ", text) if "," in text or "\x02" in text else text).split()


def scheme_of(letters: Iterable[str]) -> str | None:
    """The first scheme that has all these tag letters."""
    seen = set(letters) - {"O"}
    fitting = (name for name, own in SCHEMES.items() if seen <= set(own))
    return next(fitting, "mixed") if seen else None


def tag_names(labels: Iterable[str]) -> list[str]:
    """The BMES tags of these labels. A tag's id is 1 + 4 * label + (0, 1, 2, 3 for B, M, E, S)."""
    return ["O", *(f"{letter}-{name}" for name in labels for letter in "BMES")]


@dataclass(frozen=True)
class Decoded:
    """The entities that tags describe, in order, by position among all the tokens."""

    first: Ints
    last: Ints
    label: Ints  # indexes `labels`
    labels: tuple[str, ...]
    orphan: Mask  # it opens with a tag that should continue an entity
    unclosed: Mask  # it has no closing tag, which is a fault in every scheme but BIO

    def spans(self, bounds: Ints, starts: Ints, ends: Ints) -> Spans:
        """Given texts' `bounds`, and entities' `starts` and `ends` counted over all the texts."""
        own = np.searchsorted(starts, bounds)
        base = np.repeat(bounds[:-1], np.diff(own))
        return Spans(own, starts - base, ends - base, self.label, self.labels)


def decode_tags(tags: Sequence[Tag], ids: Ints, bounds: Ints) -> Decoded:
    """Find the entities of sentences laid end to end, whose token i has the tag `tags[ids[i]]`.

    `tags[0]` is O, and no other is. One rule serves every scheme: a token joins the entity before
    it if its tag continues, that entity is still open, and their labels agree.
    """
    kinds: dict[str, int] = {}
    kind = np.array([kinds.setdefault(tag.label.casefold(), len(kinds)) for tag in tags], ids.dtype)
    continues = np.array([tag.letter in "IMEL" for tag in tags])
    closes = np.array([tag.letter in "ELSU" for tag in tags])

    at = np.flatnonzero(ids != 0)  # most tokens are O, and are not looked at again
    tag = ids.take(at)
    follows = np.append(False, ids != 0)  # the token before it is in an entity of its sentence
    follows[bounds] = False
    own = kind.take(tag)  # 0 if it has no label, which agrees with any label
    joins = continues.take(tag) & follows.take(at)
    joins[1:] &= ~closes.take(tag[:-1]) & ((own[1:] == own[:-1]) | (own[1:] == 0))

    first = np.flatnonzero(~joins)
    last = np.append(first, len(at))[1:] - 1
    opener = tag[first].astype(np.intp)
    names = [each.label or NO_LABEL for each in tags]
    labels = sorted({names[i] for i in np.flatnonzero(np.bincount(opener))})
    numbers = {name: number for number, name in enumerate(labels)}
    label = np.array([numbers.get(name, -1) for name in names])[opener]
    return Decoded(at[first], at[last], label, tuple(labels), continues[opener], ~closes[tag[last]])


def flatten(spans: Spans) -> Mask:
    """Which spans tags can hold: of those that overlap the longest, then the earliest."""
    # Lay the texts on one axis, far enough apart that their spans cannot meet.
    shift = _owners(spans) * (int(spans.end.max(initial=0)) + 1)
    start, end = spans.start + shift, spans.end + shift
    overlaps = np.zeros(len(start), bool)  # with a span before it
    overlaps[1:] = start[1:] < np.maximum.accumulate(end)[:-1]
    kept = np.ones(len(start), bool)
    if not overlaps.any():
        return kept
    clusters = np.append(np.flatnonzero(~overlaps), len(start))
    for cluster in np.flatnonzero(np.diff(clusters) > 1):
        low, high = clusters[cluster : cluster + 2]
        starts, ends = start[low:high] - start[low], end[low:high] - start[low]
        taken = np.zeros(ends.max(), bool)
        for i in np.argsort(starts - ends, kind="stable"):
            # What is taken is at least as long as this span, so would cover one of its edges.
            if taken[starts[i]] or taken[ends[i] - 1]:
                kept[low + i] = False
            else:
                taken[starts[i] : ends[i]] = True
    return kept


def spans_to_ids(spans: Spans, bounds: Ints, labels: Sequence[str]) -> NDArray[np.int32]:
    """Each character's index in `tag_names(labels)`, for the texts that `bounds` lays end to end.

    Spans that `flatten` drops, and those of other labels, are left as O.
    """
    numbers = {name: number for number, name in enumerate(labels)}
    kind = np.array([numbers.get(name, -1) for name in spans.labels], np.int32)[spans.label]
    kept = flatten(spans) & (kind >= 0)
    start = (spans.start + bounds[_owners(spans)])[kept]
    length, begin = (spans.end - spans.start)[kept], 1 + 4 * kind[kept]
    ids = np.zeros(bounds[-1], np.int32)
    ids[ranges(start, length)] = np.repeat(begin + 1, length)
    ids[start] = begin
    ids[start + length - 1] = begin + 2 + (length == 1)
    return ids


def _owners(spans: Spans) -> NDArray[np.int64]:
    """The text that each span belongs to."""
    return np.repeat(np.arange(len(spans.bounds) - 1), np.diff(spans.bounds))
