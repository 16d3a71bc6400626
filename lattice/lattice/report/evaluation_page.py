"""The page of `evaluate --html`: scores, the choice of a threshold, and each mistake."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from operator import itemgetter
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from markupsafe import Markup

from lattice.corpus.documents import Document
from lattice.dataset.samples import matched_words
from lattice.drawing.languages import say, speaking
from lattice.drawing.layout import grapheme_start
from lattice.drawing.pictures import Labelled, entity_bar, label_hues, picture, word_bars
from lattice.drawing.templates import render
from lattice.report.mistakes import KINDS, WRONG_LABEL, Mistake, find_mistakes
from lattice.report.plots import Axis, Curve, Plot, Point, line_plot

if TYPE_CHECKING:
    from lattice.lexicon.lexicon import Lexicon

MAX_PER_KIND = 1000
_CONTEXT = 12  # characters on each side of a mistake
_NOTE_ROOM = (15, 11)  # that a point's note takes, in per cent of a plot's width and height
_HUES = (255, 150, 50)  # of the curves in one plot

Rows = Sequence[Mapping[str, Any]]


class _Listed(NamedTuple):
    mistake: Mistake
    text: int  # its document's place among those with a listed mistake
    document: int
    picture: Markup


def evaluation_page(
    scores: Mapping[str, Any],
    epochs: Rows,
    cases: Sequence[tuple[Document, Sequence[Labelled]]],
    lexicon: "Lexicon | None",
    *,
    curves: Mapping[str, Rows],
    model: str,
    data: str,
    language: str = "en",
) -> str:
    """`scores` is what `evaluate` prints, `epochs` are the rows of the model's metrics, and a case
    is a gold document with its prediction. Without a lexicon, no words are drawn.

    `curves` has, for each label, the precision, recall and F1 at each of some rising thresholds.
    """
    with speaking(language):
        hues = label_hues([*scores["labels"], *curves])
        kinds = Counter(dict.fromkeys(KINDS, 0))
        confusions: Counter[str] = Counter()
        listed: list[_Listed] = []
        texts: list[str] = []
        for number, (document, predicted) in enumerate(cases):
            tiers = _Tier(document.entities or ()), _Tier(predicted)
            for mistake in find_mistakes(document.entities or (), predicted):
                kinds[mistake.kind] += 1
                if mistake.kind == WRONG_LABEL:
                    confusions[" → ".join(entity.label for entity in mistake.entities)] += 1
                if kinds[mistake.kind] <= MAX_PER_KIND:
                    drawn = _in_context(mistake, document.text, tiers, lexicon, hues)
                    listed.append(_Listed(mistake, len(texts), number, drawn))
            if listed and listed[-1].document == number:
                texts.append(document.text)

        on_dev = {"F1": "dev_f1", say("precision"): "dev_precision", say("recall"): "dev_recall"}
        return str(
            render(
                "report/templates/evaluation.html",
                model=model,
                data=data,
                documents=len(cases),
                scores=scores,
                hues=hues,
                curves={label: rows for label, rows in curves.items() if rows},
                precision_recall=_precision_recall,
                learning=_by_epoch(epochs, on_dev, scale=100),
                loss=_by_epoch(epochs, {say("loss"): "loss"}),
                kinds=kinds,
                confusions=confusions,
                mistakes=sorted(listed, key=lambda each: KINDS.index(each.mistake.kind)),
                texts=texts,
                groups=[say(kind) for kind in KINDS if kinds[kind]],
                max_per_kind=MAX_PER_KIND,
            )
        )


def _by_epoch(epochs: Rows, keys: Mapping[str, str], scale: int = 1) -> Plot | None:
    curves = []
    for (name, key), hue in zip(keys.items(), _HUES, strict=False):
        known = [row for row in epochs if row.get(key) is not None and math.isfinite(row[key])]
        best = max(known, key=itemgetter(key)) if known and key == "dev_f1" else None
        points = []
        for row in known:
            epoch, value = row["epoch"], scale * row[key]
            hover = f"{say('epoch')} {epoch}: {name} {value:.4g}"
            points.append(Point(epoch, value, hover, ringed=row is best))
        curves.append(Curve(name, hue, points))
    return line_plot(say("epoch"), curves)


def _precision_recall(rows: Rows, best: Mapping[str, Any], hue: int) -> Plot:
    """Each threshold is written beside its point where there is room, the best one first."""
    x = Axis.over(say("recall"), [100 * row["recall"] for row in rows], whole=True)
    y = Axis.over(say("precision"), [100 * row["precision"] for row in rows], whole=True)
    noted: list[tuple[float, float]] = []
    points = {}
    for row in sorted(rows, key=lambda row: row is not best):
        threshold, recall, precision = row["threshold"], 100 * row["recall"], 100 * row["precision"]
        left, up = x.at(recall), y.at(precision)
        free = all(abs(left - a) > _NOTE_ROOM[0] or abs(up - b) > _NOTE_ROOM[1] for a, b in noted)
        if free:
            noted.append((left, up))
        hover = say("threshold {:g}: precision {:.1f}, recall {:.1f}", threshold, precision, recall)
        points[threshold] = Point(recall, precision, hover, f"{threshold:g}" * free, row is best)
    return Plot(x, y, [Curve("", hue, [points[row["threshold"]] for row in rows])])


class _Tier:
    """A document's gold or predicted entities. It may be long, so arrays find those in view."""

    def __init__(self, entities: Sequence[Labelled]) -> None:
        self._entities = entities
        self._starts = np.array([entity.start for entity in entities])
        self._ends = np.array([entity.end for entity in entities])

    def between(self, start: int, end: int) -> list[Labelled]:
        seen = np.flatnonzero((self._starts < end) & (self._ends > start))
        return [self._entities[i] for i in seen.tolist()]


def _in_context(
    mistake: Mistake,
    text: str,
    tiers: tuple[_Tier, _Tier],
    lexicon: "Lexicon | None",
    hues: Mapping[str, int],
) -> Markup:
    """Positions on hover count from the start of the document."""
    own = mistake.entities
    start = grapheme_start(text, max(0, min(entity.start for entity in own) - _CONTEXT))
    end = grapheme_start(text, min(len(text), max(entity.end for entity in own) + _CONTEXT))
    before, after = "…" * (start > 0), "…" * (end < len(text))
    excerpt, shift = before + text[start:end] + after, len(before) - start

    gold, predicted = (
        [
            replace(entity_bar(text, entity, hues), look="" if entity in own else "grey")
            for entity in tier.between(start, end)
        ]
        for tier in tiers
    )
    words = () if lexicon is None else matched_words(lexicon, text[start:end], start)
    placed = (
        [replace(b, start=max(b.start, start) + shift, end=min(b.end, end) + shift) for b in bars]
        for bars in (gold, predicted, word_bars(text, words, gold))
    )
    return picture(excerpt, *placed, names=(say("gold"), say("predicted"), say("words")))
