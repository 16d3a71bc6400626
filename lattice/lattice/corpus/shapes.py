"""The shapes that annotation tools and published corpora give a record, in JSON or Parquet."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from lattice.corpus.layouts import NotCorpusError
from lattice.corpus.notes import quoted
from lattice.corpus.offsets import ENDS_INCLUSIVE, FROM_ONE, HALF_OPEN, Counting, Span, place
from lattice.corpus.records import LABEL_STUDIO, Record, split_tokens, tagged
from lattice.corpus.tags import MAX_LABEL, parse_tag, split_tags
from lattice.errors import LatticeError

TEXT_KEYS = ("text", "originalText", "sentence", "content", "text_a", "data")
TOKEN_KEYS = ("tokens", "words", "chars", "characters")
LABEL_KEYS = (
    *("entities", "ner_tags", "label", "labels", "spans"),
    *("annotations", "entity_list", "ner", "tags"),
)
_SPAN_KEYS = ("entities", "spans", "entity_list", "ner")  # where an empty list is no lack of tags
# The keys of a span's start and end, and the shape that they mark.
_EDGE_KEYS = {
    ("start", "end"): "spans",
    ("start_offset", "end_offset"): "doccano",
    ("start_pos", "end_pos"): "CCKS",
    ("start_idx", "end_idx"): "spans",
}
_TYPE_KEYS = ("label", "labels", "label_type", "type", "entity_type", "tag")
_MENTION_KEYS = ("text", "entity", "mention", "word")
# Of CCKS's clinical tasks, which count from 0.
_CLINICAL_LABELS = ("疾病和诊断", "解剖部位", "影像检查", "实验室检验")
_SEE = "docs/formats.md shows the shapes that are read."


def read_record(value: Any, ccks: Counting = FROM_ONE) -> Record:
    """A parsed JSON value or Parquet row as a record. `ccks` says how `start_pos` counts."""
    match value:
        case str():
            return Record(value, None)
        case [str() as text, {"entities": entities}]:  # spaCy's training pairs
            value = {"text": text, "entities": entities}
        case {"data": dict()}:
            return _task(value)
        case dict():
            pass
        case _:
            raise NotCorpusError(f"{quoted(value)} is not a record", _SEE)
    if not value:
        return Record("", None)
    labels = _labels(value)
    are_tags = bool(labels) and _is_content(labels)
    keys = TOKEN_KEYS + TEXT_KEYS if are_tags else TEXT_KEYS + TOKEN_KEYS
    content = next((value[key] for key in keys if _is_content(value.get(key))), None)
    if content is None and not labels and any(value.get(key, "") is None for key in keys):
        return Record("", None, value.get("id"))
    if content is None:
        raise NotCorpusError(f"a record has no text: its keys are {quoted(list(value))}", _SEE)
    if are_tags:
        tags = split_tags(labels) if isinstance(labels, str) else labels
        tokens = split_tokens(content, len(tags)) if isinstance(content, str) else content
        return tagged(tokens, tags, value.get("id"), "tokens and tags")
    if isinstance(content, list) and not labels:
        if labels is not None and any(value.get(key) == [] for key in _SPAN_KEYS):
            return Record("".join(content), [], value.get("id"))
        shape = _unread(value) if labels is None else "tokens and tags"
        return tagged(content, labels if labels is None else [], value.get("id"), shape)
    if labels is None and "annotation_id" in value:
        # Label Studio's short export leaves the key out where an annotator found nothing.
        return Record(content, [], value.get("id"))
    if labels is None:
        return Record(content, None, value.get("id"), _unread(value))
    if isinstance(content, list) and any(len(token) != 1 for token in content):
        raise LatticeError("spans need a text, not tokens of several characters", _SEE)
    return _spanned("".join(content), labels, value.get("id"), ccks)


def ccks_counting(values: Sequence[Any]) -> Counting:
    """How a file's `start_pos` counts: from 1 in CCKS 2020's task 8, but from 0 in others."""
    spans = [
        (record["originalText"], span["start_pos"], span.get("label_type"))
        for record in values
        if isinstance(record, dict) and isinstance(record.get("originalText"), str)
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


def _unread(record: dict[str, Any]) -> str:
    """For the summary: the keys under which an unlabelled record may have labels after all."""
    lists = [key for key, value in record.items() if value and isinstance(value, list)]
    keys = [key[:40] for key in lists if key not in TOKEN_KEYS + TEXT_KEYS][:3]
    return f"no labels found in {', '.join(keys)}" if keys else ""


def _is_content(value: Any) -> bool:
    return isinstance(value, str) or (isinstance(value, list) and {*map(type, value)} <= {str})


def _is_tag(value: Any) -> bool:
    return isinstance(value, str) and parse_tag(value) is not None


def _are_tags(labels: Any) -> bool:
    tags = split_tags(labels) if isinstance(labels, str) else labels
    return isinstance(tags, list) and any(map(_is_tag, tags)) and _is_content(tags)


def _labels(record: dict[str, Any]) -> Any:
    """The record's tags or spans, or None. A class for the whole text is neither."""
    empty = None
    contents = [record[key] for key in TOKEN_KEYS + TEXT_KEYS if key in record]
    counts = {len(each) for each in contents if isinstance(each, list)} - {1}
    for key in LABEL_KEYS:
        value = record.get(key)
        if value == [] or value == {}:
            empty = value
        elif isinstance(value, dict) or _are_tags(value):
            return value
        # Strings that are no tags were still meant as tags, if there is one for each token.
        if value and isinstance(value, list) and (not _is_content(value) or len(value) in counts):
            return value
    if empty is not None:
        return empty
    others = [value for key, value in record.items() if key not in TOKEN_KEYS + TEXT_KEYS]
    return next((value for value in others if _are_labels(value, contents)), None)


def _are_labels(value: Any, contents: list[Any]) -> bool:
    """Whether a value under a key of no known name can only be tags or spans.

    Label Studio's short export, for one, names the spans' key after the project's own control.
    """
    items: Any = split_tags(value) if isinstance(value, str) else value
    if not isinstance(items, list) or not items:
        return False
    if _edges(items[0]):
        return bool(_first(items[0], _TYPE_KEYS))
    if len(items) < 2 or not all(map(_is_tag, items)):
        return False
    # Bare B and I may mark words, and S-1, S-2 may be ids.
    one_each = any(_is_content(each) and len(each) == len(items) for each in contents)
    return "O" in items or (one_each and items[0][:2] in ("B-", "B_"))


def _spanned(text: str, labels: Any, id: Any, ccks: Counting) -> Record:
    if isinstance(labels, dict):
        spans, shape, counting = _cluener_spans(labels), "CLUENER", ENDS_INCLUSIVE
    else:
        spans = [span for item in labels for span in _spans(item)]
        shape = _shape(labels[0]) if labels else ""
        counting = ccks if shape == "CCKS" else HALF_OPEN
    entities, used = place(text, spans, counting)
    notes = () if used == counting else (("converted_offsets", used.name),)
    shape = f"CCKS, offsets {counting.name}" if shape == "CCKS" else shape
    return Record(text, entities, id, shape, notes)


def _shape(item: Any) -> str:
    if not (edges := _edges(item)):
        return "doccano" if isinstance(item, list) and len(item) == 3 else "spans"
    if "labels" in item:
        return LABEL_STUDIO
    return "predictions" if {"text", "score"} <= item.keys() else _EDGE_KEYS[edges]


def _edges(item: Any) -> tuple[str, str] | None:
    pairs = _EDGE_KEYS if isinstance(item, dict) else ()
    return next((pair for pair in pairs if pair[0] in item and pair[1] in item), None)


def _first(item: dict[str, Any], keys: Sequence[str]) -> Any:
    return next((item[key] for key in keys if item.get(key) is not None), None)


def _spans(item: Any) -> list[Span]:
    """One span; or several at one place, where Label Studio gave it several labels."""
    match item:
        case [start, end, label]:
            return [_span(start, end, label, None)]
        case [start, end, label, str() as mention]:
            return [_span(start, end, label, mention)]
        case [str(), str() as label, int(start), int(end), str() as mention]:  # brat's fields
            return [_span(start, end, label, mention)]
        case {"entity_index": {"begin": start, "end": end}} | {"char_span": [start, end]}:
            return [_span(start, end, _first(item, _TYPE_KEYS), _first(item, _MENTION_KEYS))]
        case {"index": [int(first), *_] as places}:  # W2NER lists every position
            if places != list(range(first, first + len(places))):
                raise LatticeError(f"the span {quoted(item)} has a gap", "Remove it, or split it.")
            return [_span(first, first + len(places), _first(item, _TYPE_KEYS), None)]
        case dict() if edges := _edges(item):
            names, mention = _first(item, _TYPE_KEYS), _first(item, _MENTION_KEYS)
            if mention is None and edges[0] == "start_idx":
                cause = f"the span {quoted(item)} does not show whether end_idx is inclusive"
                raise LatticeError(cause, 'Add its own "text", or use "start" and "end".')
            names = names if isinstance(names, list) and names else [names]
            return [_span(item[edges[0]], item[edges[1]], name, mention) for name in names]
        case int():
            cause = "the tags are numbers, and the file does not say what they stand for"
            raise LatticeError(cause, "Replace each number by its tag, such as B-ORG.")
    raise LatticeError(f"{quoted(item)} is neither a span nor a tag", _SEE)


def _cluener_spans(labels: dict[str, Any]) -> list[Span]:
    spans = []
    for label, mentions in labels.items():
        if not isinstance(mentions, dict):
            raise LatticeError(f"{quoted(mentions)} does not map mentions to places", _SEE)
        for mention, places in mentions.items():
            for pair in places if isinstance(places, list) else [places]:
                if not isinstance(pair, list) or len(pair) != 2:
                    raise LatticeError(f"{quoted(places)} is not a list of [start, end]", _SEE)
                spans.append(_span(pair[0], pair[1], label, mention))
    return spans


def _span(start: Any, end: Any, label: Any, mention: Any) -> Span:
    name = str(label).strip() if type(label) in (str, int) else ""
    if not 0 < len(name) <= MAX_LABEL or name.encode(errors="replace").decode() != name:
        cause = f"a span has the label {quoted(label)}"
        raise LatticeError(cause, f"Give it a name of 1 to {MAX_LABEL} characters.")
    return Span(_offset(start), _offset(end), name, mention if isinstance(mention, str) else None)


def _offset(value: Any) -> int:
    if type(value) is int or (type(value) is float and value.is_integer()):
        return int(value)
    if isinstance(value, str) and value.strip().isdecimal() and len(value) < 20:
        return int(value)
    raise LatticeError(f"{quoted(value)} is not an offset", "Offsets are whole numbers.")


def _task(task: dict[str, Any]) -> Record:
    """A task of Label Studio's full export."""
    data = task["data"]
    strings = [value for value in data.values() if isinstance(value, str)]
    text = strings[0] if len(strings) == 1 else _first(data, TEXT_KEYS)
    if not isinstance(text, str):
        raise NotCorpusError(f"cannot tell which of {quoted(list(data))} is the text", _SEE)
    try:
        given = task.get("annotations") or task.get("completions") or []
        done = [annotation for annotation in given if not annotation.get("was_cancelled")]
        if not done:
            return Record(text, None, task.get("id"), LABEL_STUDIO if "annotations" in task else "")
        chosen = next((a for a in done if a.get("ground_truth")), done[-1])
        regions = [item["value"] for item in chosen["result"] if "start" in item.get("value", ())]
        # The others only describe a labelled region; or, alone, are spans that cannot be read.
        values = [value for value in regions if "labels" in value] or regions
    except (AttributeError, KeyError, TypeError):
        raise LatticeError("a task's annotations are not in Label Studio's shape", _SEE) from None
    record = _spanned(text, values, task.get("id"), HALF_OPEN)
    others = (("other_annotations", quoted(text)),) if len(done) > 1 else ()
    return replace(record, shape=LABEL_STUDIO, notes=record.notes + others)
