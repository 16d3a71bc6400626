"""The shapes that annotation tools, published corpora and language models give a span."""

import re
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

from lattice.corpus.diagnostics import quoted
from lattice.corpus.formats.offsets import (
    ENDS_INCLUSIVE,
    FROM_ONE,
    HALF_OPEN,
    Conventions,
    Counting,
    Span,
    place,
)
from lattice.corpus.formats.records import LABEL_STUDIO, Record, label_named
from lattice.corpus.mentions import align
from lattice.errors import LatticeError

SEE = "docs/formats.md shows the shapes that are read."

# The keys of a span's start and end, and the shape that they mark.
_EDGE_KEYS = {
    ("start", "end"): "spans",
    ("start_offset", "end_offset"): "doccano",
    ("start_pos", "end_pos"): "CCKS",
    ("start_idx", "end_idx"): "spans",
}
_TYPE_KEYS = (
    *("label", "labels", "label_type", "type", "entity_type", "tag"),
    *("entity_label", "entity_group", "category", "标签", "类型", "类别", "实体类型"),
)
_MENTION_KEYS = ("text", "entity", "mention", "word")
# Beside offsets these may hold a normal form, so they are a mention only if the text has them.
_NAME_KEYS = ("name", "span", "entity_text", "entity_name", "实体", "实体名称", "名称")
# Of CCKS's clinical tasks, which count from 0.
_CLINICAL_LABELS = ("疾病和诊断", "解剖部位", "影像检查", "实验室检验")


def is_span(item: Any) -> bool:
    return bool(_edges(item) and _first(item, _TYPE_KEYS))


def spanned(text: str, labels: Any, conventions: Conventions) -> Record:
    """A text with a list of spans or mentions, or with a map from each label to its own."""
    expected = HALF_OPEN
    if isinstance(labels, dict) and _edges(labels):  # a list for each field, as Arrow stores them
        columns = [each if isinstance(each, list) else [each] for each in labels.values()]
        labels = [dict(zip(labels, row, strict=True)) for row in zip_longest(*columns)]
    if isinstance(labels, dict):
        spans, mentions = _by_label(labels)
        shape, expected = "CLUENER", ENDS_INCLUSIVE
    else:
        given = [(item, _mention(item)) for item in labels]
        spans = [span for item, mention in given if not mention for span in spans_of(item, text)]
        mentions = [mention for _, mention in given if mention]
        shape = _shape(labels[0]) if labels else ""
    if shape == "CCKS":
        shape, expected = f"CCKS, offsets {conventions.ccks.name}", conventions.ccks
        conventions = conventions._replace(strict=False)
    entities, counting, findings = place(text, spans, expected, conventions)
    if mentions:
        # A mention and its label come in either order.
        mentions = [(a, b) if a in text or b not in text else (b, a) for a, b in mentions]
        aligned = align(text, [(each, label_named(label)) for each, label in mentions], entities)
        entities, shape = list(aligned.entities), shape if spans else "mentions"
        findings += (("missing_mentions", f"{quoted(a)} {quoted(b)}") for a, b in aligned.missing)
    return Record(text, entities, None, shape, tuple(findings), counting if spans else None)


def spans_of(item: Any, text: str = "") -> list[Span]:
    """One span; or several, where they share a place or a label."""
    mention: str | None
    match item:
        case [start, end, label]:
            return [_span(start, end, label)]
        case [start, end, label, str() as mention]:
            return [_span(start, end, label, mention)]
        case [str(), str() as label, int(start), int(end), str() as mention]:  # brat's fields
            return [_span(start, end, label, mention)]
        case dict() if edges := _edges(item):
            mention, names = _named(item)
            name = _first(item, _NAME_KEYS)
            if mention is None and isinstance(name, str) and name in text:
                mention = name
            if mention is None and edges[0] == "start_idx":
                cause = f"the span {quoted(item)} does not show whether end_idx is inclusive"
                raise LatticeError(cause, 'Add its own "text", or use "start" and "end".')
            names = names if isinstance(names, list) and names else [names]
            return [_span(item[edges[0]], item[edges[1]], name, mention) for name in names]
        case {"entity_index": {"begin": start, "end": end}} | {"char_span": [start, end]}:
            mention, label = _named(item)
            return [_span(start, end, label, mention)]
        case {"span": list(places)} if all(re.fullmatch(r"\d+;\d+", str(p)) for p in places):
            label = _first(item, _TYPE_KEYS)  # CAIL's ["3;5", "9;11"]
            return [_span(a, b, label) for a, b in (each.split(";") for each in places)]
        case {"index": [int(first), *_] as places}:  # W2NER lists every position
            if places != list(range(first, first + len(places))):
                raise LatticeError(f"the span {quoted(item)} has a gap", "Remove it, or split it.")
            return [_span(first, first + len(places), _first(item, _TYPE_KEYS))]
        case int():
            cause = "the tags are numbers, and the file does not say what they stand for"
            raise LatticeError(cause, "Replace each number by its tag, such as B-ORG.")
    raise LatticeError(f"{quoted(item)} is neither a span nor a tag", SEE)


def ccks_counting(records: Sequence[dict[str, Any]]) -> Counting:
    """How a file's `start_pos` counts: from 1 in CCKS 2020's task 8, but from 0 in others."""
    spans = [
        (record["originalText"], span["start_pos"], span.get("label_type"))
        for record in records
        if isinstance(record.get("originalText"), str)
        for span in (record["entities"] if isinstance(record.get("entities"), list) else ())
        if isinstance(span, dict) and isinstance(span.get("start_pos"), int)
    ]
    if any(start == 0 or label in _CLINICAL_LABELS for _, start, label in spans):
        return HALF_OPEN
    # Read the wrong way, many entities begin with the punctuation that stands before them.
    stops = set("，。、；：！？,;:")
    from_one = sum(text[start - 1 : start] in stops for text, start, _ in spans)
    from_zero = sum(text[start : start + 1] in stops for text, start, _ in spans)
    misread = from_one >= max(3, len(spans) / 10) and from_one > 4 * from_zero
    return HALF_OPEN if misread else FROM_ONE


def _mention(item: Any) -> tuple[str, str] | None:
    """The text and label of an entity that is given without offsets."""
    if isinstance(item, dict):
        # A number under any other key may be an offset, and is not to be passed over.
        others = (value for key, value in item.items() if key not in ("id", "score", "confidence"))
        edges = _edges(item)
        if not all(isinstance(value, str | None) for value in others) or (edges and item[edges[0]]):
            return None
        item = _named(item, (*_MENTION_KEYS, *_NAME_KEYS, "value"))
    match item:
        case [str(mention), str(label)] if mention.strip() and label.strip():
            return mention.strip(), label.strip()
    return None


def _by_label(labels: dict[str, Any]) -> tuple[list[Span], list[tuple[str, str]]]:
    """CLUENER's {label: {mention: places}}, and a language model's {label: mentions}."""
    spans, mentions = [], []
    for label, given in labels.items():
        if not isinstance(given, dict):
            for name in filter(None, given if isinstance(given, list) else [given]):
                if not (mention := _mention([name, label])):
                    raise LatticeError(f"{quoted(given)} does not map mentions to places", SEE)
                mentions.append(mention)
            continue
        for name, places in given.items():
            for pair in places if isinstance(places, list) else [places]:
                if not isinstance(pair, list) or len(pair) != 2:
                    raise LatticeError(f"{quoted(places)} is not a list of [start, end]", SEE)
                spans.append(_span(pair[0], pair[1], label, name))
    return spans, mentions


def _named(item: dict[str, Any], mention_keys: Sequence[str] = _MENTION_KEYS) -> tuple[Any, Any]:
    """An entity's text and label. Where nothing else is the label, `entity` is, as in Rasa."""
    label = _first(item, _TYPE_KEYS)
    if label is None and _first(rest := {**item, "entity": None}, (*_MENTION_KEYS, "value")):
        return _first(rest, mention_keys), item.get("entity")
    return _first(item, mention_keys), label


def _shape(item: Any) -> str:
    if not (edges := _edges(item)):
        return "doccano" if isinstance(item, list) and len(item) == 3 else "spans"
    if "labels" in item:
        return LABEL_STUDIO
    is_ours = "text" in item and item.get("score") is not None
    return "predictions" if is_ours else _EDGE_KEYS[edges]


def _edges(item: Any) -> tuple[str, str] | None:
    pairs = _EDGE_KEYS if isinstance(item, dict) else ()
    return next((pair for pair in pairs if pair[0] in item and pair[1] in item), None)


def _first(item: dict[str, Any], keys: Sequence[str]) -> Any:
    return next((item[key] for key in keys if item.get(key) is not None), None)


def _span(start: Any, end: Any, label: Any, mention: Any = None) -> Span:
    name = label_named(label)
    return Span(_offset(start), _offset(end), name, mention if isinstance(mention, str) else None)


def _offset(value: Any) -> int:
    if type(value) is int or (type(value) is float and value.is_integer()):
        return int(value)
    if isinstance(value, str) and value.strip().isdecimal() and len(value) < 20:
        return int(value)
    raise LatticeError(f"{quoted(value)} is not an offset", "Offsets are whole numbers.")
