"""A JSON value or a Parquet row as a record: one adapter for each schema."""

import json
import re
from contextlib import suppress
from functools import lru_cache
from typing import Any

from lattice.corpus.diagnostics import FIX_SPANS, quoted
from lattice.corpus.documents import Entity
from lattice.corpus.formats.offsets import Conventions, fits
from lattice.corpus.formats.reader import NotCorpusError
from lattice.corpus.formats.records import LABEL_STUDIO, PRODIGY, Record, split_tokens, tagged
from lattice.corpus.formats.spans import SEE, is_span, spanned, spans_of
from lattice.corpus.formats.tokens import join_words
from lattice.corpus.tags import parse_tag, split_tags
from lattice.errors import Hint, LatticeError
from lattice.io.headers import choose_column, listed
from lattice.io.text import FENCE

UIE = "UIE"
# Patterns for `choose_column`. The second is tried only where the first finds nothing.
TEXT_NAMES = (
    "text|texta|originaltext|sentence|content|文本|内容|正文|原文|句子",
    "context|input|data",
)
TOKEN_KEYS = ("tokens", "tokenized_text", "words", "chars", "characters")
LABEL_KEYS = (
    *("entities", "ner_tags", "label", "labels", "spans"),
    *("annotations", "entity_list", "ner", "tags", "output", "实体"),
)
_SPAN_KEYS = ("entities", "spans", "entity_list", "ner", "实体")  # these never hold a class
_NEVER_LABELS = {"id", "meta", "metadata", "Comments", *TOKEN_KEYS}
_PREDICTION_KEYS = ("entities", "tags")  # those that `predict` writes
_LABEL_STUDIO_KEYS = ("annotator", "annotation_id", "created_at", "updated_at", "lead_time")
_NESTED = re.compile(r"""\s*(?:```|\[\s*[\[\]{(]|\{\s*["'}])""")  # JSON or Python in a string
_PATH = re.compile(r"(?:(?:/data/)?(?:upload|local-files)/.+|(?P<url>[a-z][\w+-]*://\S+))")

Fields = dict[str, Any]


def read_record(value: Any, conventions: Conventions = Conventions()) -> Record:  # noqa: B008
    match value:
        case str() | None:
            return Record(value or "", None)
        case {"offsets": "utf-16"} if conventions.unit is None:  # as `predict` writes for doccano
            return read_record(value, conventions._replace(unit="utf-16"))
        case [str() as text, {"entities": entities}]:  # spaCy's training pairs
            return _keyed({"text": text, "entities": entities}, conventions._replace(strict=False))
        case {"data": dict()} if text_key(value, conventions) not in value:
            return _label_studio(value, conventions)
        case {"annotation_id": _}:
            return _label_studio_min(value, conventions)
        case {"answer": "accept" | "reject" | "ignore"}:
            return _prodigy(value, conventions)
        case {"content": str(), "result_list": list(), "prompt": str()}:
            return _uie(value, conventions)
        case dict():
            return _keyed(value, conventions) if value else Record("", None)
    raise NotCorpusError(f"{quoted(value)} is not a record", SEE)


def text_key(fields: Fields, conventions: Conventions) -> str | None:
    """The key that the user named, or else the one that has a usual name for text."""
    if conventions.text_key or "text" in fields:
        return conventions.text_key or "text"
    return _usual_key(tuple(k for k, v in fields.items() if v is None or _is_content(v)))


@lru_cache(maxsize=256)
def _usual_key(keys: tuple[str, ...]) -> str | None:
    found = (choose_column(keys, names) for names in TEXT_NAMES)
    return next((keys[column] for column in found if column is not None), None)


def _keyed(fields: Fields, conventions: Conventions, passed: tuple[str, ...] = ()) -> Record:
    """A text or tokens under one key, and tags or spans under another that is not `passed`."""
    key = text_key(fields, conventions)
    tokens_key = next((k for k in TOKEN_KEYS if k in fields and _is_content(fields[k])), None)
    passed += _PREDICTION_KEYS if _is_corrected(fields) else ()
    beside = _written_beside(fields)
    others = {k: v for k, v in fields.items() if k not in _NEVER_LABELS and k not in (key, *beside)}
    contents = [fields.get(each) for each in (key, tokens_key) if each]
    labels_key, labels = _labels({k: others[k] for k in others if k not in passed}, contents)
    if conventions.tags_key:
        labels_key, labels = conventions.tags_key, fields.get(conventions.tags_key)
    by_token = bool(labels) and (_is_content(labels) or _is_gliner(labels_key, labels))
    if tokens_key and not conventions.text_key and (by_token or fields.get(key or "") is None):
        key = tokens_key
    content = fields.get(key or "")
    if _is_content(content):
        record = _labelled(content, labels_key, labels, conventions)
    elif content is None and not labels and fields.keys() & {key, *TOKEN_KEYS}:
        record = Record("", None)
    else:
        raise _no_text(fields, key)
    record.id, record.fields = fields.get("id"), fields
    record.read_from = tuple(filter(None, (key or "text", labels_key, *beside)))
    if labels is not None:
        unread = [k for k, v in others.items() if k != labels_key and _may_hold_labels(k, v)]
        return record.noting("other_labels", unread, ", ".join(unread))
    if named := ", ".join(_unread(others, "".join(record.content))[:3]):
        record.shape = f"no labels found in {named}"
    return record.noting("unread_labels", named, named)


def _labelled(content: Any, key: str | None, labels: Any, conventions: Conventions) -> Record:
    is_text = isinstance(content, str)
    if labels is None:
        return Record(content, None) if is_text else tagged(content, None)
    if _is_content(labels) and (labels or not (is_text or key in _SPAN_KEYS)):
        tags = split_tags(labels) if isinstance(labels, str) else labels
        tokens = split_tokens(content, len(tags)) if is_text else content
        return tagged(tokens, tags, shape="tokens and tags")
    if not isinstance(labels, list | dict):
        raise LatticeError(f"{quoted(labels)} is neither spans nor tags", SEE)
    if not is_text and key == "ner" and (not labels or _is_gliner(key, labels)):
        return _gliner(content, labels)
    if not is_text and labels and any(len(token) != 1 for token in content):
        raise LatticeError("spans need a text, not tokens of several characters", SEE)
    # Only a browser counts UTF-16 units. It has no tokens, nor our own keys.
    if not is_text or (key == "entities" and all(is_span(s) and "start" in s for s in labels)):
        conventions = conventions._replace(strict=False)
    return spanned("".join(content), labels, conventions)


def _written_beside(fields: Fields) -> list[str]:
    """The keys that this product writes beside a record's labels. They say nothing new."""
    keys = ["offsets", "prelabels", "links"] if fields.get("offsets") == "utf-16" else []
    keys += ["predicted", "score"] if "predicted" in fields else []
    if fields.get("entities") and _are_labels(fields.get("tags"), []):
        keys.append("tags")
    return [key for key in keys if key in fields]


def _no_text(fields: Fields, key: str | None) -> LatticeError:
    if key and key in fields:
        return NotCorpusError(f"{key} holds {quoted(fields[key])}, which is no text", SEE)
    hint = Hint(f"Name its key with {{text_column}}. {SEE}", text_column=...)
    return NotCorpusError(f"a record has no text: its keys are {listed(fields)}", hint)


def _labels(fields: Fields, contents: list[Any]) -> tuple[str | None, Any]:
    """The key of a record's tags or spans, and those. A class for the whole text is neither."""
    empty: tuple[str | None, Any] = None, None
    counts = {len(each) for each in contents if isinstance(each, list)} - {1}
    for key in filter(fields.__contains__, LABEL_KEYS):
        value = _unwrapped(fields[key])
        if value in ([], {}):
            empty = (key, value) if empty[0] not in _SPAN_KEYS else empty
            continue
        if not _is_content(value):
            are_labels = isinstance(value, list | dict)
        else:  # strings that are no tags were still meant as tags, if each token has one
            are_labels = any(map(parse_tag, _tags(value))) or (
                isinstance(value, list) and len(value) in counts
            )
        if are_labels:
            return key, value
    if empty[0]:
        return empty
    return next((item for item in fields.items() if _are_labels(item[1], contents)), empty)


def _unwrapped(value: Any) -> Any:
    """A language model's answer may be JSON within a string, and within {"entities": …}."""
    if isinstance(value, str) and _NESTED.match(value):
        with suppress(ValueError, RecursionError):
            value = json.loads(FENCE.sub("", value))
    if isinstance(value, dict) and len(value) == 1 and next(iter(value)) in _SPAN_KEYS:
        return next(iter(value.values()))
    return value


def _are_labels(value: Any, contents: list[Any]) -> bool:
    """Whether a value under a key of no known name can only be tags or spans."""
    if not _is_content(value):
        return isinstance(value, list) and is_span(value[0])
    if len(tags := _tags(value)) < 2 or not all(map(parse_tag, tags)):
        return False
    # Bare B and I may mark words, and S-1, S-2 may be ids.
    one_each = any(_is_content(each) and len(each) == len(tags) for each in contents)
    return "O" in tags or (one_each and tags[0][:2] in ("B-", "B_"))


def _may_hold_labels(key: str, value: Any) -> bool:
    if isinstance(value, str):
        return bool(_NESTED.match(value) or (value and key in (*_SPAN_KEYS, "output")))
    return isinstance(value, list | dict) and bool(value) and not _is_content(value)


def _unread(fields: Fields, text: str) -> list[str]:
    """The keys under which an unlabelled record may have labels after all."""
    quotes = (isinstance(v, str) and 1 < len(v) < len(text) and v in text for v in fields.values())
    if is_span(fields) or any(quotes):
        return list(fields)
    return [k for k, v in fields.items() if _may_hold_labels(k, v) or (v and isinstance(v, list))]


def _is_content(value: Any) -> bool:
    return isinstance(value, str) or (isinstance(value, list) and {*map(type, value)} <= {str})


def _tags(value: str | list[str]) -> list[str]:
    return split_tags(value) if isinstance(value, str) else value


def _is_corrected(fields: Fields) -> bool:
    """Whether `entities` is a prediction that an annotation tool kept beside the annotator's spans.

    doccano's relation projects are the exception: there `entities` is the annotator's own.
    """
    match fields.get("entities"):
        case [dict(first), *_] if "start_offset" not in first:
            keys = ("label", "labels", *(("spans", "annotations") if "score" in first else ()))
            own = map(fields.get, keys)
            return any(
                isinstance(s, list) and (not s or isinstance(s[0], list | dict)) for s in own
            )
    return False


def _is_gliner(key: str | None, labels: Any) -> bool:
    first = labels[0] if key == "ner" and isinstance(labels, list) else None
    return isinstance(first, list) and len(first) == 3


def _gliner(tokens: list[str], labels: Any) -> Record:
    """A span is its first token, its last token and its label."""
    text, starts = join_words(tokens := [token or " " for token in tokens])
    entities = []
    for first, last, label, _ in (span for item in labels for span in spans_of(item)):
        if not 0 <= first <= last < len(tokens):
            whole = f"the {len(tokens)} tokens of {quoted(text)}"
            raise LatticeError(f"the span {[first, last]} lies outside {whole}", FIX_SPANS)
        entities.append(Entity(starts[first], starts[last] + len(tokens[last]), label))
    return Record(text, entities, shape="GLiNER")


def _prodigy(task: Fields, conventions: Conventions) -> Record:
    """Only an accepted task is gold. It may have no `spans`, if nothing was marked."""
    record = _keyed(task, conventions._replace(strict=False))
    record.shape = PRODIGY
    if task["answer"] != "accept":
        record.labels, record.findings = None, (("rejected_tasks", quoted(record.content)),)
    elif record.labels is None:
        record.labels = []
    return record


def _uie(row: Fields, conventions: Conventions) -> Record:
    """The spans of one label, which is the prompt. A prompt with [choices] asks for a class."""
    prompt, is_class = row["prompt"], row["prompt"].endswith("]")
    spans = [
        {**each, "label": prompt} if type(each) is dict else each for each in row["result_list"]
    ]
    record = spanned(row["content"], [] if is_class else spans, conventions)
    record.id, record.shape = row.get("id"), UIE
    return record.noting("other_labels", is_class, quoted(prompt))


def _label_studio(task: Fields, conventions: Conventions) -> Record:
    """A task of Label Studio's full export."""
    data = task["data"]
    id = data.get("id", task.get("id"))
    try:
        given = task.get("annotations") or task.get("completions") or []
        done = [each for each in given if not (each.get("was_cancelled") or each.get("skipped"))]
        chosen = next((a for a in done if a.get("ground_truth")), done[-1] if done else None)
        regions = [
            {**item["value"], "to_name": item.get("to_name")}
            for item in (chosen["result"] if chosen else ())
            if "start" in item.get("value", ())
        ]
    except (AttributeError, KeyError, TypeError):
        raise LatticeError("a task's annotations are not in Label Studio's shape", SEE) from None
    # The others only describe a labelled region; or, alone, are spans that cannot be read.
    record = _task(data, [each for each in regions if "labels" in each] or regions, id, conventions)
    if not done:
        record.labels, record.shape = None, LABEL_STUDIO if "annotations" in task else ""
    return record.noting("other_annotations", done[1:])


def _label_studio_min(row: Fields, conventions: Conventions) -> Record:
    """A row of JSON-MIN: a task's data, and a key for each control that marked something."""
    lists = {key: value for key, value in row.items() if value and isinstance(value, list)}
    controls = [key for key, (first, *_) in lists.items() if is_span(first) and "labels" in first]
    data = {key: row[key] for key in row if key not in (*controls, *_LABEL_STUDIO_KEYS)}
    own = {k: data[k] for k in data if k not in (*_NEVER_LABELS, *_PREDICTION_KEYS, "predicted")}
    if not controls and _labels(own, [])[1]:  # reshaped by a script
        return _keyed(data, conventions, _PREDICTION_KEYS)
    regions = [region for key in controls for region in row[key]]
    record = _task(data, regions, row.get("id"), conventions)
    if not controls and row["annotation_id"] in (None, ""):
        record.labels = None
    return record


def _task(data: Fields, regions: list[Any], id: Any, conventions: Conventions) -> Record:
    """A task may show several texts. The one that its regions are on is read."""
    texts = {key: value for key, value in data.items() if isinstance(value, str) and key != "id"}
    usual = text_key(texts, conventions) or (next(iter(texts)) if len(texts) == 1 else None)
    targets = [_target(region, texts) or usual for region in regions]
    marked = list(dict.fromkeys(filter(None, targets)))
    if len(marked) > 1 and not conventions.text_key:
        hint = Hint("Read one of them at a time with {text_column}.", text_column=...)
        raise LatticeError(f"a task has spans on several texts: {listed(marked)}", hint)
    key = conventions.text_key or next(iter(marked), usual)
    if key is None or key not in texts:
        raise _no_text(data, key)
    own = [region for region, target in zip(regions, targets, strict=True) if target in (key, None)]
    path = _PATH.fullmatch(texts[key])
    if path and (not path["url"] or any(_target(region, {"": path[0]}) is None for region in own)):
        cause = f"the export holds the path {quoted(path[0])}, and not the text"
        raise LatticeError(cause, f"Put each file's text in its task's data.{key}.")
    record = spanned(texts[key], own, conventions)
    record.id, record.shape, record.fields = id, LABEL_STUDIO, data
    record.read_from = (key, *_written_beside(data))
    unread = [f"the spans on {other}" for other in marked if other != key]
    unread += ["entities"] * bool(data.get("entities"))
    return record.noting("other_labels", unread, ", ".join(unread))


def _target(region: Any, texts: dict[str, str]) -> str | None:
    """The key that a region names, or else the only text that has its own text at its offsets."""
    span = spans_of(region)[0]
    if isinstance(region, dict) and str(region.get("to_name")) in texts:
        return str(region["to_name"])
    fitting = [key for key, text in texts.items() if fits(text, span, Entity(*span[:3]))]
    return fitting[0] if span.mention and len(fitting) == 1 else None
