"""Several JSON records about one text, as one record."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from lattice.corpus.diagnostics import quoted
from lattice.corpus.documents import Entity
from lattice.corpus.formats.records import LABEL_STUDIO, Record
from lattice.corpus.formats.schemas import UIE

Row = tuple[str, int, Any]  # a file, a line, and the value there


def subject(value: Any) -> tuple[str, str] | None:
    """The id and the text that a record is about."""
    match value:
        case {"content": str(text), "prompt": _}:  # UIE's rows have no id in common
            return "", text
        case {"annotation_id": _, "id": int(id) | str(id)}:
            return repr(id), str(value.get("text"))
        case {"annotation_id": _}:
            return None
        case {"text": str(text)} | {"data": str(text)}:
            return repr(value["id"]) if "id" in value else "", text
    return None


def grouped(rows: Iterable[Row], *, across_files: bool) -> Iterator[list[Row]]:
    """The rows about each text. Across files, a text that one file repeats is several."""
    groups: dict[Hashable, list[Row]] = {}
    seen: Counter[Hashable] = Counter()
    for row in rows:
        key: Hashable = subject(row[2]) or len(groups)
        if across_files:
            seen[row[0], key] += 1
            key = key, seen[row[0], key]
        groups.setdefault(key, []).append(row)
    yield from groups.values()


def joined(records: Sequence[Record]) -> Record:
    if records[0].shape == UIE:
        return _united(records)
    done = [record for record in records if record.labels is not None] or records[:1]
    if done[0].shape == LABEL_STUDIO:  # JSON-MIN lists a task's newest annotation first
        chosen, kind, others = done[0], "other_annotations", len(done) > 1
    else:  # doccano gives a member who did nothing an empty list, so that is no vote
        votes = Counter(frozenset(record.labels) for record in done if record.labels)
        chosen = max(done, key=lambda record: votes[frozenset(record.labels or ())])
        kind, others = "disagreements", len(votes) > 1
    return chosen.noting(kind, others)


def _united(records: Sequence[Record]) -> Record:
    """UIE has a row for each label, and rows for relations, prompted as `subject的relation`."""
    text = str(records[0].content)
    found = [e for record in records for e in record.labels or () if isinstance(e, Entity)]
    subjects = tuple({f"{text[entity.start : entity.end]}的" for entity in found})
    relations = dict.fromkeys(e.label for e in found if e.label.startswith(subjects))
    findings = [finding for record in records for finding in record.findings]
    findings += (("other_labels", quoted(label)) for label in relations)
    entities = [entity for entity in found if entity.label not in relations]
    return replace(records[0], labels=entities, findings=tuple(findings))
