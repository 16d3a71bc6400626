"""The page of `evaluate --html`: scores, the learning curve, and each mistake."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from lattice.corpus.documents import Document
from lattice.dataset.samples import matched_words
from lattice.report.checks.mistakes import KINDS, WRONG_LABEL, Labelled, Mistake, find_mistakes
from lattice.report.excerpts import shortened
from lattice.report.languages import say
from lattice.report.render import charts
from lattice.report.render.html import entity_bar, label_hues, picture, word_bars
from lattice.report.render.page import Card, card_list, notice, page, panels, tiles

if TYPE_CHECKING:
    from lattice.lexicon.lexicon import Lexicon

MAX_PER_KIND = 1000
_CONTEXT = 12  # characters on each side of a mistake


def evaluation_page(
    scores: Mapping[str, Any],
    curve: Sequence[Mapping[str, Any]],
    cases: Iterable[tuple[Document, Sequence[Labelled]]],
    lexicon: "Lexicon | None",
    *,
    title: str = "",
) -> str:
    """`scores` is what `evaluate` prints, `curve` has one row per epoch, and a case is a gold
    document with its prediction. Without a lexicon, no words are drawn.
    """
    hues = label_hues(scores["labels"])
    kinds: Counter[str] = Counter()
    confusions: Counter[str] = Counter()
    cards = []
    documents = 0
    for document, predicted in cases:
        gold = document.entities or ()
        tiers = _Tier(gold), _Tier(predicted)
        for mistake in find_mistakes(gold, predicted):
            kinds[mistake.kind] += 1
            if mistake.kind == WRONG_LABEL:
                confusions[" → ".join(entity.label for entity in mistake.entities)] += 1
            if kinds[mistake.kind] <= MAX_PER_KIND:
                cards.append(_card(mistake, documents, document.text, tiers, lexicon, hues))
        documents += 1

    overall = {"F1": "f1", say("Precision"): "precision", say("Recall"): "recall"}
    figures = {name: scores[key] for name, key in overall.items()}
    if "inner" in scores:
        figures[say("Inner recall")] = scores["inner"]["recall"]
        figures[say("Outer recall")] = scores["outer"]["recall"]
    figures[say("Documents wholly right")] = scores["sentence_accuracy"]
    left_out = kinds.total() - len(cards)
    cut = say(
        "{:,} mistakes are left out: the list has the first {:,} of a kind.", left_out, MAX_PER_KIND
    )
    order = [say(kind) for kind in KINDS]
    return page(
        title or say("Evaluation"),
        say("Strict entity scores, in per cent · documents: {:,}", documents),
        tiles({name: f"{100 * figure:.2f}" for name, figure in figures.items()}),
        panels({say("By label"): _label_chart(scores["labels"], hues)} | _dev_chart(curve)),
        panels(
            {
                say("Mistakes by kind"): charts.counts(
                    [(say(kind), kinds[kind]) for kind in KINDS]
                ),
                say("Wrong labels, gold → predicted"): charts.counts(confusions.most_common(6)),
                say("Training loss"): charts.lines(
                    {say("loss"): _points(curve, "loss")}, say("epoch")
                ),
            }
        ),
        notice(cut) if left_out else "",
        card_list(say("Mistakes"), sorted(cards, key=lambda card: order.index(card.group)), hues),
    )


def _label_chart(labels: Mapping[str, Mapping[str, float]], hues: Mapping[str, int]) -> str:
    rows = []
    for label, row in sorted(labels.items()):
        figures = [f"{100 * row[key]:.1f}" for key in ("f1", "precision", "recall")]
        figures += [f"{row[key]:,}" for key in ("gold", "predicted")]
        rows.append(charts.Meter(label, row["f1"], figures, hues[label]))
    return charts.meters(
        rows, ["F1", say("precision"), say("recall"), say("gold"), say("predicted")]
    )


def _dev_chart(curve: Sequence[Mapping[str, Any]]) -> dict[str, str]:
    keys = {"F1": "dev_f1", say("precision"): "dev_precision", say("recall"): "dev_recall"}
    series = {name: _points(curve, key, 100) for name, key in keys.items()}
    if not series["F1"]:
        return {}
    epoch, best = max(series["F1"], key=lambda point: point[1])
    title = say("Learning curve on dev: best F1 {:.2f}, at epoch {}", best, epoch)
    return {title: charts.lines(series, say("epoch"), marker=epoch)}


def _points(
    curve: Sequence[Mapping[str, Any]], key: str, scale: float = 1
) -> list[tuple[float, float]]:
    return [(row["epoch"], scale * row[key]) for row in curve if row.get(key) is not None]


class _Tier:
    """A document's gold or predicted entities. It may be long, so arrays find those in view."""

    def __init__(self, entities: Sequence[Labelled]) -> None:
        self._entities = entities
        self._starts = np.array([entity.start for entity in entities])
        self._ends = np.array([entity.end for entity in entities])

    def between(self, start: int, end: int) -> list[Labelled]:
        seen = np.flatnonzero((self._starts < end) & (self._ends > start))
        return [self._entities[i] for i in seen.tolist()]


def _card(
    mistake: Mistake,
    number: int,
    text: str,
    tiers: tuple[_Tier, _Tier],
    lexicon: "Lexicon | None",
    hues: Mapping[str, int],
) -> Card:
    """The mistake in its context. Positions on hover count from the start of the document."""
    start = max(0, min(entity.start for entity in mistake.entities) - _CONTEXT)
    end = min(len(text), max(entity.end for entity in mistake.entities) + _CONTEXT)
    before, after = "…" * (start > 0), "…" * (end < len(text))
    excerpt, shift = before + text[start:end] + after, len(before) - start

    own = mistake.entities
    gold, predicted = (
        [
            replace(entity_bar(text, entity, hues), look="" if entity in own else "faint")
            for entity in tier.between(start, end)
        ]
        for tier in tiers
    )
    found = () if lexicon is None else matched_words(lexicon, text[start:end], start)
    placed = (
        [replace(b, start=max(b.start, start) + shift, end=min(b.end, end) + shift) for b in bars]
        for bars in (gold, predicted, word_bars(text, found, gold))
    )
    drawn = picture(excerpt, *placed, names=(say("gold"), say("predicted"), say("words")))

    def spelled(entities: Iterable[Labelled | None]) -> str:
        named = (f"{shortened(text[e.start : e.end])} {e.label}" for e in entities if e is not None)
        return ", ".join(named) or say("nothing")

    detail = f"{spelled([mistake.gold])} → {spelled(mistake.predicted)}"
    kind = say(mistake.kind)
    return Card(
        excerpt, kind, [e.label for e in own], kind, drawn, detail + say(" · doc {}", number)
    )
