"""Predictions as JSON: our own lines, and the pre-labels that doccano and Label Studio import."""

import json
import logging
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any

from lattice.corpus.tabular.rows import other_fields
from lattice.corpus.writers.results import Result, Results
from lattice.corpus.writers.tags import tags_of

log = logging.getLogger(__name__)

# Both tools export a record's other keys beside their own, so these would be taken for theirs.
_TOOLS_KEYS = (
    *("text", "data", "label", "labels", "entities", "relations", "offsets"),
    *("filename", "upload_name", "annotation_id", "annotator"),
)


def json_lines(results: Results, scheme: str | None) -> Iterator[str]:
    def record(result: Result) -> dict[str, Any]:
        own: dict[str, Any] = {"text": result.document.text, "entities": result.entities}
        if scheme:
            own["tags"] = tags_of(result.flat, scheme)
        return other_fields(result.document, own) | own

    return ("".join(f"{_json(record(result))}\n" for result in part) for part in results)


def doccano(results: Results) -> Iterator[str]:
    """Its editor counts UTF-16 units. It keeps the key `offsets`, so its export says so too."""

    def record(result: Result) -> dict[str, Any]:
        text = result.document.text
        units = list(accumulate((1 + (c > "\uffff") for c in text), initial=0))
        spans = [[units[e.start], units[e.end], e.label] for e in result.spans]
        own = {"text": text, "label": spans, "offsets": "utf-16"}
        return other_fields(result.document, _TOOLS_KEYS) | own

    nested = 0
    for part in _with_text(results):
        yield "".join(f"{_json(record(result))}\n" for result in part)
        nested += sum(result.overlaps for result in part)
    if nested:
        note = 'Texts with nested entities: %s. Give the doccano project "Allow overlapping spans".'
        log.info(note, f"{nested:,}")


def label_studio(results: Results, labels: Sequence[str]) -> Iterator[str]:
    """One array of tasks, for the names in its own template for named entities."""
    yield "["
    comma = ""
    for part in _with_text(results):
        if part:
            yield comma + ",".join(f"\n{_json(_task(result))}" for result in part)
            comma = ","
    yield "\n]\n"
    # Label Studio shows no region whose label its project lacks.
    from xml.sax.saxutils import quoteattr  # which loads all of urllib

    values = "".join(f"<Label value={quoteattr(label)}/>" for label in labels)
    log.info(
        "Give the Label Studio project this labeling interface:\n"
        '<View><Labels name="label" toName="text">%s</Labels>'
        '<Text name="text" value="$text"/></View>',
        values,
    )


def _task(result: Result) -> dict[str, Any]:
    regions = [
        {
            "id": f"e{number}",
            "from_name": "label",
            "to_name": "text",
            "type": "labels",
            "score": e["score"],
            "value": {key: e[key] for key in ("start", "end", "text")} | {"labels": [e["label"]]},
        }
        for number, e in enumerate(result.entities)
    ]
    prediction: dict[str, Any] = {"model_version": "flat-lattice", "result": regions}
    if regions:  # annotators can then take the least sure tasks first
        prediction["score"] = min(e["score"] for e in result.entities)
    data = other_fields(result.document, _TOOLS_KEYS) | {"text": result.document.text}
    return {"data": data, "predictions": [prediction]}


def _with_text(results: Results) -> Iterator[list[Result]]:
    empty = 0
    for part in results:
        yield (kept := [result for result in part if result.document.text.strip()])
        empty += len(part) - len(kept)
    if empty:
        log.info("Empty texts have nothing to label, and were left out: %s.", f"{empty:,}")


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
