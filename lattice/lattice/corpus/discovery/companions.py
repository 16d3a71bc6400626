"""Files that are read together: brat's pairs, and the members of one doccano export."""

import os
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from lattice.corpus.formats.joining import subject
from lattice.corpus.formats.json import first_values
from lattice.corpus.formats.reader import CorpusFile
from lattice.corpus.options import ReadOptions
from lattice.errors import LatticeError
from lattice.io.archives import Member, members
from lattice.io.files import StrPath


def brat_text(path: StrPath) -> StrPath:
    """The text that stands for an .ann file. Any other path stands for itself."""
    return (Path(path).suffix.lower() == ".ann" and _beside(path, ".txt")) or path


def brat_annotations(path: StrPath, options: ReadOptions) -> dict[str, dict[str, bytes]]:
    """The name and content of each text's .ann file, under the name that the two share."""
    if Path(path).suffix.lower() == ".txt":
        found = members(beside) if (beside := _beside(path, ".ann")) else ()
        return {os.fspath(path)[:-4]: {m.name: CorpusFile(m, options).whole()} for m in found}
    texts, annotations = set(), {}
    for member in members(path):
        stem, suffix = member.name[:-4], member.name[-4:].lower()
        if suffix == ".txt":
            texts.add(stem)
        elif suffix == ".ann":
            annotations[stem] = {member.name: CorpusFile(member, options).whole()}
    return {stem: content for stem, content in annotations.items() if stem in texts}


def _beside(path: StrPath, suffix: str) -> Path | None:
    others = (Path(path).with_suffix(each) for each in (suffix, suffix.upper()))
    return next(filter(Path.is_file, others), None)


def is_json_name(name: str) -> bool:
    return name.lower().endswith((".json", ".jsonl"))


def doccano_members(found: Iterable[Member], options: ReadOptions) -> list[str]:
    """The files whose first records are about the same texts: each is one annotator's."""
    heads = {m.name: _subjects(CorpusFile(m, options)) for m in found if is_json_name(m.name)}
    by_id = Counter(each for head in heads.values() for each in head if each[0])
    # With no ids, one text in two files may be chance, so all must be the same.
    alike = Counter(head for head in heads.values() if len(head) > 1)
    return [n for n, head in heads.items() if alike[head] > 1 or any(by_id[s] > 1 for s in head)]


def _subjects(file: CorpusFile) -> frozenset[tuple[str, str]]:
    records = []
    with suppress(LatticeError):  # a fault is reported when the file is read
        records = [value for _, value in first_values(file)[0][:100] if isinstance(value, dict)]
    labelled = (r for r in records if isinstance(r.get("label", r.get("entities")), list))
    return frozenset(filter(None, map(subject, labelled)))
