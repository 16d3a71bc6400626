"""The checks of a sound dataset: what would weaken a model, or flatter its score."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import combinations

from lattice.corpus.diagnostics import INTENDED
from lattice.dataset.dataset import Dataset
from lattice.dataset.manifest import DATASET
from lattice.dataset.options import FEW_MATCHES
from lattice.drawing.languages import listed, say
from lattice.drawing.layout import shortened
from lattice.errors import Hint
from lattice.features.term_dropout import TermDropout
from lattice.report.checks.census import Census
from lattice.report.checks.findings import (
    EXAMPLES,
    Example,
    Finding,
    Frequent,
    LabelFigures,
    SplitFigures,
    Status,
    commonest_missed,
)
from lattice.report.selection import Selection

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
    if census.dataset.labels_per_file:
        yield _labels_per_file(census)
    if census.inner.total or census.same_place.total:
        yield _nesting(census, splits)
    yield _repairs(census)
    yield _unknown_characters(census, splits)
    yield _lengths(census, splits)
    yield _matches(splits)
    if labels:
        yield _coverage(labels)
        yield _crossing_words(census, splits)
    has_lists = not all(source.has_vectors for source in census.dataset.lexicon.sources)
    if has_lists and "train" in splits and splits["train"].entities:
        yield _leaks(census.dataset)


def _sizes(census: Census, splits: Splits) -> Finding:
    problems = []
    if "train" not in splits:
        problems.append(say(" There is no train split."))
    elif not splits["train"].entities:
        problems.append(say(" Train has no entities to learn from."))
    elif "dev" not in splits or not census.dataset.labelled("dev"):
        problems.append(
            say(" There is no labelled dev split, so training will hold out a share of train.")
        )
    for name, split in splits.items():
        if name != "train" and census.dataset.labelled(name) and split.entities < SMALL_SPLIT:
            problems.append(
                say(" Scores on {} will be rough: it has {} entities.", name, split.entities)
            )
    sizes = listed(f"{name} {split.documents:,}" for name, split in splits.items())
    count = sum(split.documents for split in splits.values())
    return Finding(
        "splits", _warn_if(problems), count, say("Documents: {}.", sizes) + "".join(problems)
    )


def _shared_texts(census: Census) -> Finding:
    parts, examples, count = [], [], 0
    for other, split in combinations(census.splits, 2):
        if not len(shared := census.shared(split, other)):
            continue
        count += len(shared)
        parts.append(say("{:,} of {} in {}", len(shared), split, other))
        for index in shared[:EXAMPLES].tolist():
            (sample,) = Selection(census.dataset, split, index)
            text = say("{} (also in {})", shortened(sample.text, _EXCERPT), other)
            examples.append(Example(text, split, index))
    if not count:
        return Finding("shared_texts", "pass", 0, say("No text is in two splits."))
    message = say("Texts shared between splits, which inflate scores: {}.", listed(parts))
    return Finding("shared_texts", "warn", count, message, tuple(examples))


def _unseen_labels(census: Census, labels: Labels) -> Finding:
    unseen = [name for name, label in labels.items() if not label.entities.get("train")]
    message = say("Train has every label.")
    if unseen:
        names = listed(f"{name} ×{labels[name].total:,}" for name in unseen)
        message = say("Labels that train lacks, whose entities will all be missed: {}.", names)
    return Finding("unseen_labels", _warn_if(unseen), len(unseen), message, _firsts(census, unseen))


def _rare_labels(census: Census, labels: Labels) -> Finding:
    in_train = {name: label.entities.get("train", 0) for name, label in labels.items()}
    rare = sorted(
        (name for name, n in in_train.items() if 0 < n < RARE_LABEL), key=in_train.__getitem__
    )
    message = say("Each label in train has {} entities or more.", RARE_LABEL)
    if rare:
        names = listed(f"{name} ×{in_train[name]}" for name in rare)
        message = say(
            "Labels with under {} train entities, too few or misspelt: {}.", RARE_LABEL, names
        )
    return Finding("rare_labels", _warn_if(rare), len(rare), message, _firsts(census, rare))


def _labels_per_file(census: Census) -> Finding:
    files, labels = census.dataset.labels_per_file, census.dataset.entity_types("train")
    examples = tuple(
        Example(say("says nothing about {}", listed(unknown)), file=file.file)
        for file in files
        if (unknown := [label for label in labels if label not in file.labels])
    )
    message = say(
        "Train files that have only some labels: {:,} of {:,}.", len(examples), len(files)
    )
    if empty := [file.file for file in files if not file.labels]:
        message += say(" These have no entity, so they teach nothing: {}.", listed(empty))
    return Finding("labels_per_file", _warn_if(empty), len(examples), message, examples)


def _nesting(census: Census, splits: Splits) -> Finding:
    """Never a warning: training chooses its decoder by the data."""
    inner, same_place = census.inner, census.same_place
    message = say(
        "Entities inside a longer one: {:,} ({:.1%}). Further labels on the same span: {:,}.",
        inner.total,
        inner.total / sum(split.entities for split in splits.values()),
        same_place.total,
    )
    message += say(" The span decoder learns them; tags hold only the outermost.")
    examples = _examples((inner if inner.total else same_place).commonest(EXAMPLES))
    return Finding("nesting", "pass", inner.total, message, examples)


def _repairs(census: Census) -> Finding:
    """What the corpus readers noted in the manifest."""
    dataset = census.dataset
    counts: Counter[str] = Counter()
    examples: dict[str, list[Example]] = defaultdict(list)
    try:
        readings = (
            file for split in dataset.manifest["splits"].values() for file in split["files"]
        )
        notes = (each for reading in readings for each in reading["notes"].items())
        for note in (note for kind, note in notes if kind not in INTENDED):
            meaning = say(str(note["meaning"]))
            counts[meaning] += note["count"]
            examples[meaning] += [
                Example(str(each["found"] or meaning), file=str(each["file"]), line=each["line"])
                for each in note["examples"]
            ]
    except (KeyError, TypeError, AttributeError):
        raise DATASET.damaged(dataset.path / DATASET.record, "its account of the corpus") from None
    if not counts:
        return Finding("repairs", "pass", 0, say("No tag was repaired, and nothing was skipped."))
    kinds = say("; ").join(say("{}: ", kind) + f"{count:,}" for kind, count in counts.items())
    firsts = tuple(example for kind in examples.values() for example in kind[:EXAMPLES])
    return Finding(
        "repairs", "warn", counts.total(), say("Found while reading: {}.", kinds), firsts
    )


def _unknown_characters(census: Census, splits: Splits) -> Finding:
    count = census.unknown.total
    if not count:
        return Finding("unknown_characters", "pass", 0, say("The vocabulary has every character."))
    share = count / sum(split.characters for split in splits.values())
    many = share > UNKNOWN_SHARE
    message = say(
        "Characters that the vocabulary lacks, so [UNK] to a backbone: {:,} ({:.2%}).", count, share
    )
    if many:
        message = Hint(
            message + say(" Check {encoding}, or give another {vocab}."), encoding=..., vocab=...
        )
    examples = tuple(
        Example(f"{each.text} U+{ord(each.text):04X} ×{each.count:,}", each.split, each.index)
        for each in census.unknown.commonest(EXAMPLES)
    )
    return Finding("unknown_characters", _warn_if(many), count, message, examples)


def _lengths(census: Census, splits: Splits) -> Finding:
    longest = max(split.tokens["max"] for split in splits.values())
    message = say("The longest lattice has {:,} tokens.", longest)
    if cuts := sum(split.samples - split.documents for split in splits.values()):
        message += say(" Cuts in long documents: {:,}.", cuts)
    if count := census.cut.total:
        message += say(" Entities that a cut crosses: {:,}.", count)
        message = Hint(
            message + say(" Raise {max_chars} or {max_tokens}."), max_chars=..., max_tokens=...
        )
    examples = _examples(census.cut.commonest(EXAMPLES))
    return Finding("cut_entities", _warn_if(count), count, message, examples)


def _matches(splits: Splits) -> Finding:
    count = sum(split.words for split in splits.values())
    rate = count / max(1, sum(split.characters for split in splits.values()))
    message = say("Matched words: {:,}, or {:.2f} per character.", count, rate)
    if rate < FEW_MATCHES:
        message += say(" That is almost none. Is the lexicon very small?")
        message += say(" Is it in another script (simplified or traditional)?")
        message += say(" Does `lattice inspect` show the text as it should be?")
    return Finding("matches", _warn_if(rate < FEW_MATCHES), count, message)


def _coverage(labels: Labels) -> Finding:
    count = sum(label.matched for label in labels.values())
    total = sum(label.total for label in labels.values())
    low = count < LOW_COVERAGE * total
    message = say(
        "The lexicon matches {:,} of {:,} entities exactly ({:.0%}).", count, total, count / total
    )
    if low:
        message = Hint(
            message + say(" Adding a word list of your field to {gaz} may help."), gaz=...
        )
    examples = tuple(
        Example(say("lacks {} ({}) ×{:,}", each.text, name, each.count), each.split, each.index)
        for name, each in commonest_missed(labels, EXAMPLES)
    )
    return Finding("coverage", _warn_if(low), count, message, examples)


def _leaks(dataset: Dataset) -> Finding:
    """The word lists whose terms training will hide."""
    train, dev = (
        map(dataset.lattices, dataset.shards(split))
        if split in dataset.splits and dataset.labelled(split)
        else ()
        for split in ("train", "dev")
    )
    leaks = TermDropout(dataset.lexicon, len(dataset.labels) // 4, train, dev).leaks
    if not leaks:
        return Finding("leaking_lists", "pass", 0, say("No word list gives train's entities away."))
    sentences = []
    for leak in leaks:
        name = dataset.lexicon.sources[leak.source].name
        if leak.coverages:
            sentence = say(
                "{} holds {:.0%} of train's entities but only {:.0%} of dev's.",
                name,
                *leak.coverages,
            )
        else:
            sentence = say("{} holds even the rarest entities of train.", name)
            sentence += say(" If it was made from dev's labels too, dev F1 will be too high.")
        sentences.append(sentence)
    sentences.append(say("`lattice train` allows for such a list by hiding some of its terms."))
    sentences.append(say("A model of your own could learn that nothing else is an entity."))
    return Finding("leaking_lists", "warn", len(leaks), say(" ").join(sentences))


def _crossing_words(census: Census, splits: Splits) -> Finding:
    """Never a warning: every general lexicon has such words, and the model learns to weigh them."""
    count = census.crossing.total
    words = sum(split.words for name, split in splits.items() if census.dataset.labelled(name))
    message = say(
        "Matched words that cross an entity's boundary: {:,} ({:.0%}).",
        count,
        count / max(1, words),
    )
    examples = _examples(census.crossing.commonest(EXAMPLES))
    return Finding("crossing_words", "pass", count, message, examples)


def _warn_if(condition: object) -> Status:
    return "warn" if condition else "pass"


def _examples(frequent: Iterable[Frequent]) -> tuple[Example, ...]:
    return tuple(
        Example(f"{each.text} ×{each.count:,}", each.split, each.index) for each in frequent
    )


def _firsts(census: Census, labels: list[str]) -> tuple[Example, ...]:
    """The first entity of each of the first few labels."""
    splits = census.splits.values()
    return tuple(
        next(split.first_entities[label] for split in splits if split.labels[label])
        for label in labels[:EXAMPLES]
    )
