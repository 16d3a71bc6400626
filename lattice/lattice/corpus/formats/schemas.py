"""A JSON value or a Parquet row as a record: one adapter for each schema."""

import re
from dataclasses import replace
from typing import Any

from lattice.corpus.diagnostics import quoted
from lattice.corpus.formats.offsets import Conventions
from lattice.corpus.formats.reader import NotCorpusError
from lattice.corpus.formats.records import LABEL_STUDIO, Record, split_tokens, tagged
from lattice.corpus.formats.spans import SEE, is_span, mention_of, spanned
from lattice.corpus.tags import parse_tag, split_tags
from lattice.errors import LatticeError

TEXT_KEYS = ("text", "originalText", "sentence", "content", "text_a", "data")
TOKEN_KEYS = ("tokens", "words", "chars", "characters")
LABEL_KEYS = (
    *("entities", "ner_tags", "label", "labels", "spans"),
    *("annotations", "entity_list", "ner", "tags"),
)
_SPAN_KEYS = ("entities", "spans", "entity_list", "ner")  # where an empty list is no lack of tags
_NEVER_LABELS = ("id", "meta", "metadata", "Comments")
_NO_PREDICTION = {"entities": None, "tags": None}  # the keys that `predict` writes
_LABEL_STUDIO_KEYS = ("id", "annotator", "annotation_id", "created_at", "updated_at", "lead_time")
_NESTED = re.compile(r"""\s*(?:\[\s*[\[{(]|\{\s*["'])""")  # JSON or Python within a string
UIE = "UIE"


def read_record(value: Any, conventions: Conventions = Conventions()) -> Record:  # noqa: B008
    """A parsed JSON value or Parquet row as a record."""
    match value:
        case str():
            return Record(value, None)
        case {"offsets": "utf-16"} if conventions.unit is None:  # as `predict` writes for doccano
            return read_record(value, conventions._replace(unit="utf-16"))
        case [str() as text, {"entities": entities}]:  # spaCy's training pairs
            return _keyed({"text": text, "entities": entities}, conventions)
        case {"data": dict()}:
            return _label_studio(value, conventions)
        case {"annotation_id": _}:
            return _label_studio_min(value, conventions)
        case {"content": str(), "result_list": list(), "prompt": str()}:
            return _uie(value, conventions)
        case {"entities": [_, *_] as entities} if _is_corrected(value):
            record = _keyed(value | _NO_PREDICTION, conventions)
            return record.noting("other_labels", True, f"entities: {quoted(entities)}")
        case dict():
            return _keyed(value, conventions) if value else Record("", None)
    raise NotCorpusError(f"{quoted(value)} is not a record", SEE)


def _keyed(value: dict[str, Any], conventions: Conventions) -> Record:
    """A text or tokens under one key, and tags or spans under another."""
    labels, id = _labels(value), value.get("id")
    are_tags = bool(labels) and _is_content(labels)
    keys = TOKEN_KEYS + TEXT_KEYS if are_tags else TEXT_KEYS + TOKEN_KEYS
    content = next((value[key] for key in keys if _is_content(value.get(key))), None)
    if content is None and not labels and any(value.get(key, "") is None for key in keys):
        return Record("", None, id)
    if content is None:
        raise NotCorpusError(f"a record has no text: its keys are {quoted(list(value))}", SEE)
    if labels is None:
        record = (
            Record(content, None, id) if isinstance(content, str) else tagged(content, None, id)
        )
        if unread := ", ".join(_unread(value, "".join(content))[:3]):
            record = replace(record, shape=f"no labels found in {unread}")
        return record.noting("unread_labels", unread, unread)
    if are_tags:
        tags = split_tags(labels) if isinstance(labels, str) else labels
        tokens = split_tokens(content, len(tags)) if isinstance(content, str) else content
        return tagged(tokens, tags, id, "tokens and tags")
    if isinstance(content, list) and not labels and all(value.get(k) != [] for k in _SPAN_KEYS):
        return tagged(content, [], id, "tokens and tags")
    if isinstance(content, list) and labels and any(len(token) != 1 for token in content):
        raise LatticeError("spans need a text, not tokens of several characters", SEE)
    return spanned("".join(content), labels, id, conventions)


def _is_corrected(value: dict[str, Any]) -> bool:
    """Whether `entities` is a prediction that an annotation tool kept beside the annotator's spans.

    doccano's relation projects are the exception: there `entities` is the annotator's own.
    """
    first = value["entities"][0]
    if not isinstance(first, dict) or "start_offset" in first:
        return False
    keys = ("label", "labels", "spans", "annotations") if "score" in first else ("label", "labels")
    own = map(value.get, keys)
    return any(isinstance(s, list) and (not s or isinstance(s[0], list | dict)) for s in own)


def _label_studio(task: dict[str, Any], conventions: Conventions) -> Record:
    """A task of Label Studio's full export."""
    text = _task_text(task["data"])
    try:
        given = task.get("annotations") or task.get("completions") or []
        done = [each for each in given if not (each.get("was_cancelled") or each.get("skipped"))]
        if not done:
            return Record(text, None, task.get("id"), LABEL_STUDIO if "annotations" in task else "")
        chosen = next((a for a in done if a.get("ground_truth")), done[-1])
        regions = [item["value"] for item in chosen["result"] if "start" in item.get("value", ())]
        # The others only describe a labelled region; or, alone, are spans that cannot be read.
        values = [value for value in regions if "labels" in value] or regions
    except (AttributeError, KeyError, TypeError):
        raise LatticeError("a task's annotations are not in Label Studio's shape", SEE) from None
    record = _task(task["data"], values, task.get("id"), conventions)
    return record.noting("other_annotations", done[1:])


def _label_studio_min(row: dict[str, Any], conventions: Conventions) -> Record:
    """A row of JSON-MIN: a task's data, and a key for each control that marked something."""
    controls = [key for key, value in row.items() if _are_regions(value)]
    data = {key: row[key] for key in row if key not in (*controls, *_LABEL_STUDIO_KEYS)}
    regions = [region for key in controls for region in row[key]]
    if not regions and row["annotation_id"] in (None, ""):
        return Record(_task_text(data), None, row.get("id"), LABEL_STUDIO)
    unpredicted = _NO_PREDICTION if "entities" in row else {}
    if not regions and _labels(data | unpredicted):  # reshaped by a script
        return _keyed(row | unpredicted, conventions)
    return _task(data, regions, row.get("id"), conventions)


def _task(data: dict[str, Any], regions: list[Any], id: Any, conventions: Conventions) -> Record:
    record = replace(spanned(_task_text(data), regions, id, conventions), shape=LABEL_STUDIO)
    imported = data.get("entities")
    return record.noting("other_labels", imported, f"entities: {quoted(imported)}")


def _task_text(data: dict[str, Any]) -> str:
    strings = {key: value for key, value in data.items() if isinstance(value, str)}
    named = [strings[key] for key in TEXT_KEYS if key in strings]
    if not named and len(strings) != 1:
        raise NotCorpusError(f"cannot tell which of {quoted(list(data))} is the text", SEE)
    return next(iter(named or strings.values()))


def _are_regions(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and is_span(value[0]) and "labels" in value[0]


def _uie(row: dict[str, Any], conventions: Conventions) -> Record:
    """The spans of one label, which is the prompt. A prompt with [choices] asks for a class."""
    prompt, results = row["prompt"], row["result_list"]
    if prompt.endswith("]"):
        return Record(row["content"], [], row.get("id"), UIE, (("other_labels", quoted(prompt)),))
    spans = [{**each, "label": prompt} if isinstance(each, dict) else each for each in results]
    return replace(spanned(row["content"], spans, row.get("id"), conventions), shape=UIE)


def _unread(record: dict[str, Any], text: str) -> list[str]:
    """The keys under which an unlabelled record may have labels after all, such as `a.b.c`."""
    mention = mention_of(record | dict.fromkeys(TEXT_KEYS))
    flat = is_span(record) or (mention and mention[0] in text)
    paths = [key for key in record if key not in (*TEXT_KEYS, "id")] if flat else []
    for key, value in record.items():
        nested = _NESTED.match(value) if type(value) is str else isinstance(value, list | dict)
        if value and nested and key not in (*TOKEN_KEYS, *TEXT_KEYS, *_NEVER_LABELS):
            path = key
            while isinstance(value, dict):
                inner = [k for k, v in value.items() if v and isinstance(v, list | dict)]
                path, value = (f"{path}.{inner[0]}", value[inner[0]]) if inner else (path, None)
            paths.append(path[:60])
    return paths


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
