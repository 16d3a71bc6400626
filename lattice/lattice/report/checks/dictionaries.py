"""How right a dataset's dictionaries are: each is scored as a tagger, as by `evaluate`."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from lattice.dataset.dataset import Dataset
from lattice.dataset.lattices import Lattices
from lattice.drawing.languages import listed, say
from lattice.report.checks.findings import (
    COMMONEST,
    EXAMPLES,
    DictionaryFigures,
    Example,
    Finding,
    WrongTerm,
)
from lattice.tagging.dictionary import TermMatcher, longest_from_left
from lattice.tagging.evaluation import Scorer
from lattice.texts import Ints, Texts

Term = tuple[int, str]  # a lexicon row, and its label


class Span(NamedTuple):
    """An entity, placed in all the text of its shard."""

    start: int
    end: int
    label: str


class DictionaryCensus:
    """The counts of one `--gaz` file that has labels."""

    def __init__(self, dataset: Dataset, source: int) -> None:
        self._dataset, self._source = dataset, source
        self._scorers: dict[str, Scorer] = defaultdict(Scorer)
        self._right: Counter[Term] = Counter()
        self._wrong: Counter[Term] = Counter()
        self._firsts: dict[Term, tuple[str, int]] = {}  # where each was first wrong

    def add(self, split: str, first: int, lattices: Lattices, gold: set[Span]) -> None:
        """Count a shard, whose first sample has the index `first` in its split."""
        tagged = list(self._tagged(split, lattices))
        scorer = self._scorers[split]
        scorer.gold.update(span.label for span in gold)
        scorer.predicted.update(span.label for span, _, _ in tagged)
        scorer.correct.update(span.label for span, _, _ in tagged if span in gold)
        if split == "test":
            return  # to prune a dictionary by test's gold would inflate the final score
        for span, row, sample in tagged:
            if span in gold:
                self._right[row, span.label] += 1
            else:
                self._wrong[row, span.label] += 1
                self._firsts.setdefault((row, span.label), (split, first + sample))

    def figures(self) -> DictionaryFigures:
        lexicon, scores = self._dataset.lexicon, {}
        for split, scorer in self._scorers.items():
            scores[split] = scorer.scores()
            del scores[split]["sentence_accuracy"]
        # Every term of a label that the gold lacks is wrong, and the finding names that label.
        gold = {label for scorer in self._scorers.values() for label in scorer.gold}
        harm = self._wrong - self._right
        worst = [term for term, _ in harm.most_common() if term[1] in gold][:COMMONEST]
        terms = tuple(
            WrongTerm(word, term[1], self._wrong[term], self._right[term], *self._firsts[term])
            for word, term in zip(lexicon.words([row for row, _ in worst]), worst, strict=True)
        )
        source = lexicon.report["sources"][self._source]
        return DictionaryFigures(source["name"], tuple(sorted(source["labels"])), scores, terms)

    def _tagged(self, split: str, lattices: Lattices) -> Iterator[tuple[Span, int, int]]:
        """The longest terms from the left, each with its first label, its row and its sample."""
        lexicon, bounds = self._dataset.lexicon, lattices.texts.bounds
        documents = Texts(lattices.texts.codes, bounds[np.append(lattices.offset == 0, True)])
        start, end, row = TermMatcher(lexicon).occurrences(documents)
        cells = lexicon.labels(row)
        index, label = (each[cells.source == self._source] for each in (cells.index, cells.label))
        taken = longest_from_left(start[index], end[index])
        index, label = index[taken], label[taken]
        sample = bounds.searchsorted(start[index], "right") - 1
        columns = (start[index], end[index], label, row[index], sample)
        kept = self._known(split, lattices.doc[sample], label)
        for begins, ends, number, term, owner in np.stack(columns, axis=1)[kept].tolist():
            yield Span(begins, ends, lexicon.label_names[number]), term, owner

    def _known(self, split: str, docs: Ints, labels: Ints) -> Ints:
        """The matches that the gold can judge: not those of a label that their file lacks."""
        if (known := self._dataset.known_labels(split, docs)) is None:
            return np.arange(len(docs))
        columns = {name: i for i, name in enumerate(self._dataset.entity_types("train"))}
        column = np.array([columns.get(name, -1) for name in self._dataset.lexicon.label_names])
        return np.flatnonzero(known[np.arange(len(docs)), column[labels]] | (column[labels] < 0))


def dictionaries_finding(dictionaries: Sequence[DictionaryFigures]) -> Finding:
    sentences, examples, unknown = [], [], 0
    for each in dictionaries:
        split = each.fairest_split
        precision, recall = (each.splits[split][key] for key in ("precision", "recall"))
        sentence = say(
            "{} as a tagger, on {}: precision {:.0%}, recall {:.0%}.",
            each.name,
            split,
            precision,
            recall,
        )
        rows = [row for scores in each.splits.values() for row in scores["labels"].items()]
        if lacking := sorted(set(each.labels) - {label for label, row in rows if row["gold"]}):
            sentence += say(" It has labels that no gold entity has: {}.", listed(lacking))
        unknown += len(lacking)
        sentences.append(sentence)
        for term in each.worst_terms[:EXAMPLES]:
            text = say(
                "{} ({}): wrong ×{:,}, right ×{:,}", term.text, term.label, term.wrong, term.right
            )
            examples.append(Example(text, term.split, term.index))
    message = say(" ").join(sentences)
    return Finding("dictionaries", "warn" if unknown else "pass", unknown, message, tuple(examples))
