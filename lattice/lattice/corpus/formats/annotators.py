"""Several records about one text as one: doccano's members, JSON-MIN's rows, UIE's prompts."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import Any, NamedTuple

from lattice.corpus.diagnostics import quoted
from lattice.corpus.documents import Entity
from lattice.corpus.formats.records import LABEL_STUDIO, Record
from lattice.corpus.formats.schemas import UIE
from lattice.errors import LatticeError

_SHOWN = 10  # texts in doubt


class Row(NamedTuple):
    file: str
    value: Any
    line: int
    record: Record


def subject(value: Any) -> tuple[str, str] | None:
    """The id and the text that a value is about."""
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


def joined(rows: Sequence[Row], *, strict: bool) -> list[tuple[int, Record]]:
    """One record for each text, with its line. If `strict`, a text in doubt is an error."""
    groups: dict[Hashable, list[Row]] = {}
    seen: Counter[Hashable] = Counter()
    are_members = len({row.file for row in rows}) > 1
    for row in rows:
        key: Hashable = subject(row.value) or len(groups)
        seen[row.file, key] += are_members  # a text that one member's file repeats is several
        groups.setdefault((key, seen[row.file, key]), []).append(row)

    marked = [{row.file for row in group if row.record.labels} for group in groups.values()]
    working = set[str]().union(*marked)
    # doccano's admin imports the data. If others label the same texts, admin's may be pre-labels.
    importers = {f for files in marked for f in files if len(files) > 1 and _member(f) == "admin"}
    records, doubtful = [], []
    for group in groups.values():
        done = [row.record for row in group if row.record.labels is not None] or [group[0].record]
        record: Record | None
        if done[0].shape == UIE:
            record = _united(done)
        elif done[0].shape == LABEL_STUDIO:  # JSON-MIN lists a task's newest annotation first
            record = done[0].noting("other_annotations", done[1:])
        elif not (record := _voted(group, working, importers)):
            doubtful.append(group)
        records.append((group[0].line, record or done[0]))
    if doubtful and strict:
        raise _in_doubt(doubtful, working)
    return records


def _voted(group: Sequence[Row], working: set[str], importers: set[str]) -> Record | None:
    """The version that most of doccano's members gave, or None if that cannot be told.

    Imported labels count as the importer's. A member who never saw a text has an empty list for
    it, so that is no vote; but it does speak against what may be only a pre-label.
    """
    rows = [row for row in group if row.record.labels]
    corrected = [row for row in rows if not _is_prelabel(row, importers)]
    rows = corrected or rows
    if not rows:
        return next((row.record for row in group if row.record.labels is not None), group[0].record)
    versions = [frozenset(row.record.labels or ()) for row in rows]
    (best, votes), *others = Counter(versions).most_common(2)
    voters = [row for row, version in zip(rows, versions, strict=True) if version == best]
    if any(row.file in working and not row.record.labels for row in group) or others:
        imported = any(_is_prelabel(row, importers) is not False for row in voters)
        if votes - imported <= (others[0][1] if others else 0):
            return None
    return voters[0].record.noting("disagreements", others)


def _is_prelabel(row: Row, importers: set[str]) -> bool | None:
    """Whether a member's labels are still those that were imported. None if they may be."""
    match row.value:  # doccano passes on these keys, which `predict` writes
        case {"prelabels": list(imported), "label": list(own)}:
            return sorted(map(str, imported)) == sorted(map(str, own))
        case {"offsets": "utf-16"}:
            return None
    return None if row.file in importers else False


def _in_doubt(groups: list[list[Row]], working: set[str]) -> LatticeError:
    def version(row: Row) -> str:
        text, entities = "".join(row.record.content), row.record.labels or ()
        mentions = [f"{text[e.start : e.end]}/{e.label}" for e in entities if isinstance(e, Entity)]
        return f"{_member(row.file)} has {quoted(' '.join(mentions)) if mentions else 'nothing'}"

    lines = [
        f"line {group[0].line}, {quoted(group[0].record.content)}: "
        + "; ".join(version(row) for row in group if row.file in working)
        for group in groups[:_SHOWN]
    ]
    cause = f"cannot tell whose labels are right, in {len(groups):,} of doccano's texts"
    hint = (
        "Give only the file of the member who corrected them, or settle these texts in doccano. "
        'With "Share annotations across all users", the members correct one set of labels.'
    )
    return LatticeError("\n  ".join([cause, *lines]), hint, groups[0][0].file)


def _member(file: str) -> str:
    return PurePath(file).stem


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
