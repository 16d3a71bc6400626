"""The page of `evaluate --html`: scores, the learning curve, and each mistake."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from lattice.corpus.documents import Document
from lattice.report import charts
from lattice.report.html import Bar, Labelled, entity_bar, label_hues, picture, word_bars
from lattice.report.mistakes import KINDS, WRONG_LABEL, Mistake, find_mistakes
from lattice.report.page import Card, card_list, notice, page, panels, tiles

if TYPE_CHECKING:
    from lattice.lexicon.lexicon import Lexicon

MAX_PER_KIND = 1000
_CONTEXT = 12  # characters on each side of a mistake
_KEY = "<span>gold above the text, predicted below; grey ones are not this mistake</span>"


@dataclass(frozen=True)
class _Word:
    head: int
    tail: int


def evaluation_page(
    scores: Mapping[str, Any],
    curve: Sequence[Mapping[str, Any]],
    cases: Iterable[tuple[Document, Sequence[Labelled]]],
    lexicon: "Lexicon | None",
    *,
    title: str = "Evaluation",
) -> str:
    """`scores` is what `evaluate` prints, `curve` has a row an epoch, and a case is a gold document
    with its prediction. Without a lexicon, no words are drawn.
    """
    hues = label_hues(scores["labels"])
    kinds: Counter[str] = Counter()
    confusions: Counter[str] = Counter()
    cards = []
    documents = 0
    for document, predicted in cases:
        for mistake in find_mistakes(document.entities or (), predicted):
            kinds[mistake.kind] += 1
            if mistake.kind == WRONG_LABEL:
                confusions[" → ".join(entity.label for entity in mistake.entities)] += 1
            if kinds[mistake.kind] <= MAX_PER_KIND:
                cards.append(_card(mistake, documents, document, predicted, lexicon, hues))
        documents += 1

    overall = {"F1": "f1", "Precision": "precision", "Recall": "recall"}
    overall["Documents wholly right"] = "sentence_accuracy"
    left_out = kinds.total() - len(cards)
    cut = f"{left_out:,} mistakes are left out: the list has the first {MAX_PER_KIND:,} of a kind."
    return page(
        title,
        f"{documents:,} documents · strict entity scores, in per cent",
        tiles({name: f"{100 * scores[key]:.2f}" for name, key in overall.items()}),
        panels({"By label": _label_chart(scores["labels"], hues)} | _dev_chart(curve)),
        panels(
            {
                "Mistakes by kind": charts.counts([(kind, kinds[kind]) for kind in KINDS]),
                "Wrong labels, gold → predicted": charts.counts(confusions.most_common(8)),
                "Training loss": charts.lines({"loss": _points(curve, "loss")}, "epoch"),
            }
        ),
        notice(cut) if left_out else "",
        card_list("Mistakes", cards, [kind for kind in KINDS if kinds[kind]], hues, _KEY),
    )


def _label_chart(labels: Mapping[str, Mapping[str, float]], hues: Mapping[str, int]) -> str:
    rows = []
    for label, row in sorted(labels.items()):
        figures = [f"{100 * row[key]:.1f}" for key in ("f1", "precision", "recall")]
        figures += [f"{row[key]:,}" for key in ("gold", "predicted")]
        rows.append(charts.Meter(label, row["f1"], figures, hues[label]))
    return charts.meters(rows, ["F1", "precision", "recall", "gold", "predicted"])


def _dev_chart(curve: Sequence[Mapping[str, Any]]) -> dict[str, str]:
    keys = {"F1": "dev_f1", "precision": "dev_precision", "recall": "dev_recall"}
    series = {name: _points(curve, key, 100) for name, key in keys.items()}
    if not series["F1"]:
        return {}
    epoch, best = max(series["F1"], key=lambda point: point[1])
    title = f"Learning curve on dev: best F1 {best:.2f}, at epoch {epoch}"
    return {title: charts.lines(series, "epoch", marker=epoch)}


def _points(
    curve: Sequence[Mapping[str, Any]], key: str, scale: float = 1
) -> list[tuple[float, float]]:
    return [(row["epoch"], scale * row[key]) for row in curve if row.get(key) is not None]


def _card(
    mistake: Mistake,
    number: int,
    document: Document,
    predicted: Sequence[Labelled],
    lexicon: "Lexicon | None",
    hues: Mapping[str, int],
) -> Card:
    """The mistake in its context. Positions on hover count from the start of the document."""
    text = document.text
    start = max(0, min(entity.start for entity in mistake.entities) - _CONTEXT)
    end = min(len(text), max(entity.end for entity in mistake.entities) + _CONTEXT)
    before, after = "…" * (start > 0), "…" * (end < len(text))
    excerpt = before + text[start:end] + after

    def tier(entities: Iterable[Labelled], own: Sequence[Labelled | None]) -> list[Bar]:
        return [
            replace(entity_bar(text, entity, hues), look="" if entity in own else "faint")
            for entity in entities
            if entity.start < end and entity.end > start
        ]

    def placed(bars: Iterable[Bar]) -> list[Bar]:
        shift = len(before) - start
        return [
            replace(bar, start=max(bar.start, start) + shift, end=min(bar.end, end) + shift)
            for bar in bars
        ]

    gold = tier(document.entities or (), [mistake.gold])
    matches = [] if lexicon is None else lexicon.match(text[start:end])
    words = word_bars(text, (_Word(start + m.head, start + m.tail) for m in matches), gold)
    drawn = picture(
        excerpt, placed(gold), placed(tier(predicted, mistake.predicted)), placed(words)
    )

    def spelled(entities: Iterable[Labelled | None]) -> str:
        return ", ".join(f"{text[e.start : e.end]} {e.label}" for e in entities if e) or "nothing"

    change = f"{spelled([mistake.gold])} → {spelled(mistake.predicted)}"
    labels = [entity.label for entity in mistake.entities]
    return Card(excerpt, mistake.kind, labels, f"{mistake.kind} · {change} · doc {number}", drawn)
