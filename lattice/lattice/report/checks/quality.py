"""The checks of a sound dataset: what would weaken a model, or flatter its score."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import combinations

from lattice.dataset.manifest import DATASET
from lattice.dataset.options import FEW_MATCHES
from lattice.dataset.selection import Selection
from lattice.errors import Hint
from lattice.report.checks.census import Census
from lattice.report.checks.findings import (
    EXAMPLES,
    Example,
    Finding,
    Frequent,
    LabelFigures,
    SplitFigures,
    Status,
)
from lattice.report.excerpts import shortened

RARE_LABEL = 20  # train entities; a label with fewer is hardly learnt
SMALL_SPLIT = 100  # entities; with fewer, a single one moves F1 by about a point
UNKNOWN_SHARE = 0.02  # of the characters
LOW_COVERAGE = 0.1  # of the entities
_EXCERPT = 20  # characters of a shared text

Splits = Mapping[str, SplitFigures]
Labels = Mapping[str, LabelFigures]


def quality_findings(census: Census, splits: Splits, labels: Labels) -> Iterator[Finding]:
    yield _sizes(census, splits)
    if len(splits) > 1:
        yield _shared_texts(census)
    if labels and "train" in splits:
        yield _unseen_labels(census, labels)
        yield _rare_labels(census, labels)
    yield _repairs(census)
    yield _unknown_characters(census, splits)
    yield _lengths(census, splits)
    yield _matches(splits)
    if labels:
        yield _coverage(labels)
        yield _crossing_words(census, splits)


def _sizes(census: Census, splits: Splits) -> Finding:
    doubts = []
    if "train" not in splits:
        doubts.append("There is no train split.")
    elif not splits["train"].entities:
        doubts.append("Train has no entities to learn from.")
    elif "dev" not in splits or not census.dataset.labelled("dev"):
        doubts.append("There is no labelled dev split, so training will hold out a share of train.")
    for name, split in splits.items():
        if name != "train" and census.dataset.labelled(name) and split.entities < SMALL_SPLIT:
            doubts.append(f"Scores on {name} will be rough: it has {split.entities} entities.")
    sizes = ", ".join(f"{name} {split.documents:,}" for name, split in splits.items())
    count = sum(split.documents for split in splits.values())
    return Finding("splits", _warn_if(doubts), count, " ".join([f"Documents: {sizes}.", *doubts]))


def _shared_texts(census: Census) -> Finding:
    parts, examples, count = [], [], 0
    for other, split in combinations(census.splits, 2):
        if not len(shared := census.shared(split, other)):
            continue
        count += len(shared)
        parts.append(f"{len(shared):,} of {split} in {other}")
        for index in shared[:EXAMPLES].tolist():
            (sample,) = Selection(census.dataset, split, index)
            examples.append(
                Example(f"{shortened(sample.text, _EXCERPT)} (also in {other})", split, index)
            )
    if not count:
        return Finding("shared_texts", "pass", 0, "No text is in two splits.")
    message = f"Texts shared between splits, which inflate scores: {', '.join(parts)}."
    return Finding("shared_texts", "warn", count, message, tuple(examples))


def _unseen_labels(census: Census, labels: Labels) -> Finding:
    unseen = [name for name, label in labels.items() if not label.entities.get("train")]
    message = "Train has every label."
    if unseen:
        listed = _listed(f"{name} ×{labels[name].total:,}" for name in unseen)
        message = f"Labels that train lacks, whose entities will all be missed: {listed}."
    return Finding("unseen_labels", _warn_if(unseen), len(unseen), message, _firsts(census, unseen))


def _rare_labels(census: Census, labels: Labels) -> Finding:
    in_train = {name: label.entities.get("train", 0) for name, label in labels.items()}
    rare = sorted(
        (name for name, n in in_train.items() if 0 < n < RARE_LABEL), key=in_train.__getitem__
    )
    message = f"Each label in train has {RARE_LABEL} entities or more."
    if rare:
        listed = _listed(f"{name} ×{in_train[name]}" for name in rare)
        message = f"Labels with under {RARE_LABEL} train entities, too few or misspelt: {listed}."
    return Finding("rare_labels", _warn_if(rare), len(rare), message, _firsts(census, rare))


def _repairs(census: Census) -> Finding:
    """What the corpus readers noted in the manifest."""
    dataset = census.dataset
    counts: Counter[str] = Counter()
    examples: dict[str, list[Example]] = defaultdict(list)
    try:
        readings = (
            file for split in dataset.manifest["splits"].values() for file in split["files"]
        )
        for note in (note for reading in readings for note in reading["notes"].values()):
            counts[str(note["meaning"])] += note["count"]
            examples[note["meaning"]] += [
                Example(
                    str(each["found"] or note["meaning"]), file=str(each["file"]), line=each["line"]
                )
                for each in note["examples"]
            ]
    except (KeyError, TypeError, AttributeError):
        raise DATASET.damaged(dataset.path / DATASET.record, "its account of the corpus") from None
    if not counts:
        return Finding("repairs", "pass", 0, "No tag was repaired, and nothing was skipped.")
    listed = "; ".join(f"{meaning}: {count:,}" for meaning, count in counts.items())
    firsts = tuple(example for kind in examples.values() for example in kind[:EXAMPLES])
    return Finding("repairs", "warn", counts.total(), f"Found while reading: {listed}.", firsts)


def _unknown_characters(census: Census, splits: Splits) -> Finding:
    count = census.unknown.total
    if not count:
        return Finding("unknown_characters", "pass", 0, "The vocabulary has every character.")
    share = count / sum(split.characters for split in splits.values())
    many = share > UNKNOWN_SHARE
    message = (
        f"Characters that the vocabulary lacks, so [UNK] to a backbone: {count:,} ({share:.2%})."
    )
    if many:
        message = Hint(
            message + " Check {encoding}, or give another {vocab}.", encoding=..., vocab=...
        )
    examples = tuple(
        Example(f"{found.text} U+{ord(found.text):04X} ×{found.count:,}", found.split, found.index)
        for found in census.unknown.commonest(EXAMPLES)
    )
    return Finding("unknown_characters", _warn_if(many), count, message, examples)


def _lengths(census: Census, splits: Splits) -> Finding:
    longest = max(split.tokens["max"] for split in splits.values())
    message = f"The longest lattice has {longest:,} tokens."
    if cuts := sum(split.samples - split.documents for split in splits.values()):
        message += f" Cuts in long documents: {cuts:,}."
    if count := census.cut.total:
        message += f" Entities that a cut crosses: {count:,}."
        message = Hint(
            message + " Raise {max_chars} or {max_tokens}.", max_chars=..., max_tokens=...
        )
    examples = _examples(census.cut.commonest(EXAMPLES))
    return Finding("cut_entities", _warn_if(count), count, message, examples)


def _matches(splits: Splits) -> Finding:
    count = sum(split.words for split in splits.values())
    rate = count / max(1, sum(split.characters for split in splits.values()))
    message = f"Matched words: {count:,}, or {rate:.2f} per character."
    if rate < FEW_MATCHES:
        message += (
            " That is almost none. Is the lexicon very small, or in another script (simplified or"
            " traditional)? Does `lattice inspect` show the text as it should be?"
        )
    return Finding("matches", _warn_if(rate < FEW_MATCHES), count, message)


def _coverage(labels: Labels) -> Finding:
    count = sum(label.matched for label in labels.values())
    total = sum(label.total for label in labels.values())
    low = count < LOW_COVERAGE * total
    message = f"The lexicon matches {count:,} of {total:,} entities exactly ({count / total:.0%})."
    if low:
        message = Hint(message + " Adding a word list of your field to {gaz} may help.", gaz=...)
    missed = [(found, name) for name, label in labels.items() for found in label.missed]
    examples = tuple(
        Example(f"lacks {found.text} ({name}) ×{found.count:,}", found.split, found.index)
        for found, name in sorted(missed, key=lambda pair: -pair[0].count)[:EXAMPLES]
    )
    return Finding("coverage", _warn_if(low), count, message, examples)


def _crossing_words(census: Census, splits: Splits) -> Finding:
    """Never a warning: every general lexicon has such words, and the model learns to weigh them."""
    count = census.crossing.total
    words = sum(split.words for name, split in splits.items() if census.dataset.labelled(name))
    message = (
        f"Matched words that cross an entity's boundary: {count:,} ({count / max(1, words):.0%})."
    )
    examples = _examples(census.crossing.commonest(EXAMPLES))
    return Finding("crossing_words", "pass", count, message, examples)


def _warn_if(found: object) -> Status:
    return "warn" if found else "pass"


def _listed(items: Iterable[str], most: int = 10) -> str:
    every = list(items)
    return ", ".join(every[:most]) + f" and {len(every) - most:,} more" * (len(every) > most)


def _examples(found: Iterable[Frequent]) -> tuple[Example, ...]:
    return tuple(Example(f"{each.text} ×{each.count:,}", each.split, each.index) for each in found)


def _firsts(census: Census, labels: list[str]) -> tuple[Example, ...]:
    """The first entity of each of the first few labels."""
    splits = census.splits.values()
    return tuple(
        next(split.first_entities[label] for split in splits if split.labels[label])
        for label in labels[:EXAMPLES]
    )
