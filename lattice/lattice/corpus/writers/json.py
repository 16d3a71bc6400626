"""Results as JSON: our own lines, and the pre-labels that doccano and Label Studio import."""

import logging
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any

from lattice.corpus.nesting import outermost, overlap
from lattice.corpus.writers.records import Parts, Record, Span, as_json, other_fields
from lattice.corpus.writers.tags import counting_nested, tags_of

log = logging.getLogger(__name__)

# Both tools export a record's other keys beside their own, so these would be taken for theirs.
_TOOLS_KEYS = (
    *("text", "data", "label", "labels", "entities", "relations", "offsets", "prelabels", "links"),
    *("filename", "upload_name", "annotation_id", "annotator", "predicted"),
)


def json_lines(parts: Parts, scheme: str | None) -> Iterator[bytes]:
    for part in counting_nested(parts, "The key `entities` has them.") if scheme else parts:
        own = ["text", "entities", *(["tags"] if scheme else []), *(part[0].beside if part else ())]
        lines = []
        for record, line in zip(part, other_fields(part, own), strict=True):
            line["text"], line["entities"] = record.document.text, record.entities
            if scheme:
                line["tags"] = tags_of(record.document.text, outermost(record.entities), scheme)
            lines.append(as_json(line if record.predicted is None else line | record.beside))
        yield b"\n".join([*lines, b""])


def doccano(parts: Parts) -> Iterator[bytes]:
    """Its editor counts UTF-16 units. It exports every key as it came but `label`.

    So `offsets` tells the reader of an export how to count, and `prelabels` what nobody changed.
    """
    nested = 0
    for part in _with_text(parts):
        lines = []
        for record, line in part:
            text = record.document.text
            units = list(accumulate((1 + (c > "\uffff") for c in text), initial=0))
            spans = [[units[e.start], units[e.end], e.label] for e in record.entities]
            line |= {"text": text, "label": spans, "offsets": "utf-16", "prelabels": spans}
            if links := {e.text: e.link for e in record.entities if e.link}:
                line["links"] = links
            lines.append(as_json(line | record.beside))
            nested += overlap(record.entities)
        yield b"\n".join([*lines, b""])
    boxes = ' and "Allow overlapping spans"' if nested else ""
    log.info('In the doccano project, tick "Share annotations across all users"%s.', boxes)


def label_studio(parts: Parts, labels: Sequence[str]) -> Iterator[bytes]:
    """One array of tasks, for the names in its own template for named entities."""
    from xml.sax.saxutils import quoteattr  # which loads all of urllib

    yield b"["
    comma = b""
    for part in filter(None, _with_text(parts)):
        yield comma + b",".join(b"\n" + as_json(_task(*each)) for each in part)
        comma = b","
    yield b"\n]\n"
    log.info(  # it shows no region whose label its project lacks
        "Give the Label Studio project this labeling interface:\n"
        '<View><Labels name="label" toName="text">%s</Labels>'
        '<Text name="text" value="$text"/></View>',
        "".join(f"<Label value={quoteattr(label)}/>" for label in labels),
    )


def _task(record: Record, data: dict[str, Any]) -> dict[str, Any]:
    """A model's entities are only ever a prediction, so they never pass for a person's work."""
    predicted = record.entities if record.predicted is None else record.predicted
    prediction: dict[str, Any] = {"model_version": "flat-lattice", "result": _regions(predicted)}
    if predicted:  # annotators can then take the least sure tasks first
        prediction["score"] = min(entity.score or 0.0 for entity in predicted)
    data["text"] = record.document.text
    task = {"data": data, "predictions": [prediction]}
    if record.predicted is not None:
        data |= {"predicted": record.summary, "score": record.score}
        task["annotations"] = [{"result": _regions(record.entities)}]
    return task


def _regions(entities: Sequence[Span]) -> list[dict[str, Any]]:
    regions = []
    for number, e in enumerate(entities):
        value = {"start": e.start, "end": e.end, "text": e.text, "labels": [e.label]}
        region: dict[str, Any] = {"id": f"e{number}", "from_name": "label", "to_name": "text"}
        region |= {"type": "labels", "value": value}
        if e.score is not None:
            region["score"] = e.score
        if e.link:  # the editor shows `text` as the region's note
            region["meta"] = {"text": [" ".join(filter(None, (e.id, e.name)))], **e.link}
        regions.append(region)
    return regions


def _with_text(parts: Parts) -> Iterator[list[tuple[Record, dict[str, Any]]]]:
    """The records that have something to label, each with its other fields."""
    empty = 0
    for part in parts:
        kept = [record for record in part if record.document.text.strip()]
        empty += len(part) - len(kept)
        reserved = [*_TOOLS_KEYS, *(part[0].beside if part else ())]
        yield list(zip(kept, other_fields(kept, reserved), strict=True))
    if empty:
        log.info("Empty texts have nothing to label, and were left out: %s.", f"{empty:,}")
