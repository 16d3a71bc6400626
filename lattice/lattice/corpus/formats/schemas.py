"""A JSON value or a Parquet row as a record: one adapter for each schema."""

from dataclasses import replace
from typing import Any

from lattice.corpus.diagnostics import quoted
from lattice.corpus.formats.offsets import FROM_ONE, HALF_OPEN, Counting
from lattice.corpus.formats.reader import NotCorpusError
from lattice.corpus.formats.records import LABEL_STUDIO, Record, split_tokens, tagged
from lattice.corpus.formats.spans import SEE, is_span, spanned
from lattice.corpus.tags import parse_tag, split_tags
from lattice.errors import LatticeError

TEXT_KEYS = ("text", "originalText", "sentence", "content", "text_a", "data")
TOKEN_KEYS = ("tokens", "words", "chars", "characters")
LABEL_KEYS = (
    *("entities", "ner_tags", "label", "labels", "spans"),
    *("annotations", "entity_list", "ner", "tags"),
)
_SPAN_KEYS = ("entities", "spans", "entity_list", "ner")  # where an empty list is no lack of tags


def read_record(value: Any, ccks: Counting = FROM_ONE) -> Record:
    """A parsed JSON value or Parquet row as a record. `ccks` says how `start_pos` counts."""
    match value:
        case str():
            return Record(value, None)
        case [str() as text, {"entities": entities}]:  # spaCy's training pairs
            return _keyed({"text": text, "entities": entities}, ccks)
        case {"data": dict()}:
            return _label_studio(value)
        case dict():
            return _keyed(value, ccks) if value else Record("", None)
    raise NotCorpusError(f"{quoted(value)} is not a record", SEE)


def _keyed(value: dict[str, Any], ccks: Counting) -> Record:
    """A text or tokens under one key, and tags or spans under another."""
    labels = _labels(value)
    are_tags = bool(labels) and _is_content(labels)
    keys = TOKEN_KEYS + TEXT_KEYS if are_tags else TEXT_KEYS + TOKEN_KEYS
    content = next((value[key] for key in keys if _is_content(value.get(key))), None)
    if content is None and not labels and any(value.get(key, "") is None for key in keys):
        return Record("", None, value.get("id"))
    if content is None:
        raise NotCorpusError(f"a record has no text: its keys are {quoted(list(value))}", SEE)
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
        raise LatticeError("spans need a text, not tokens of several characters", SEE)
    return spanned("".join(content), labels, value.get("id"), ccks)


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
    if is_span(items[0]):
        return True
    if len(items) < 2 or not all(map(_is_tag, items)):
        return False
    # Bare B and I may mark words, and S-1, S-2 may be ids.
    one_each = any(_is_content(each) and len(each) == len(items) for each in contents)
    return "O" in items or (one_each and items[0][:2] in ("B-", "B_"))


def _label_studio(task: dict[str, Any]) -> Record:
    """A task of Label Studio's full export."""
    data = task["data"]
    strings = [value for value in data.values() if isinstance(value, str)]
    text = strings[0] if len(strings) == 1 else next(filter(None, map(data.get, TEXT_KEYS)), None)
    if not isinstance(text, str):
        raise NotCorpusError(f"cannot tell which of {quoted(list(data))} is the text", SEE)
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
        raise LatticeError("a task's annotations are not in Label Studio's shape", SEE) from None
    record = spanned(text, values, task.get("id"), HALF_OPEN)
    others = (("other_annotations", quoted(text)),) if len(done) > 1 else ()
    return replace(record, shape=LABEL_STUDIO, findings=record.findings + others)
