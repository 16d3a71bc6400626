"""Files that are read together: brat's pairs, and the members of one doccano export."""

import os
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from lattice.corpus.formats.joining import subject
from lattice.corpus.formats.json_values import whole_object
from lattice.corpus.formats.reader import CorpusFile
from lattice.corpus.options import ReadOptions
from lattice.io.archives import Member, members
from lattice.io.files import StrPath


def brat_text(path: StrPath) -> StrPath:
    """The text that stands for an .ann file. Any other path stands for itself."""
    text = Path(os.fspath(path).removesuffix(".ann") + ".txt")
    return text if os.fspath(path).endswith(".ann") and text.is_file() else path


def brat_annotations(path: StrPath, options: ReadOptions) -> dict[str, dict[str, bytes]]:
    """For each text in an archive, or for one on disk, the name and content of its .ann file."""
    if os.fspath(path).endswith(".txt"):
        beside = Path(path).with_suffix(".ann")
        found = members(beside) if beside.is_file() else ()
        return {os.fspath(path): {m.name: CorpusFile(m, options).whole()} for m in found}
    names, annotations = set(), {}
    for member in members(path):
        names.add(member.name)
        if member.name.endswith(".ann"):
            content = {member.name: CorpusFile(member, options).whole()}
            annotations[member.name.removesuffix(".ann") + ".txt"] = content
    return {name: content for name, content in annotations.items() if name in names}


def doccano_members(found: Iterable[Member], options: ReadOptions) -> list[str]:
    """The files whose first records are about the same texts: each is one annotator's."""
    heads = {m.name: _subjects(CorpusFile(m, options)) for m in found if m.name.endswith(".jsonl")}
    by_id = Counter(each for head in heads.values() for each in head if each[0])
    # With no ids, one text in two files may be chance, so all must be the same.
    alike = Counter(head for head in heads.values() if head)
    return [n for n, head in heads.items() if alike[head] > 1 or any(by_id[s] > 1 for s in head)]


def _subjects(file: CorpusFile) -> frozenset[tuple[str, str]]:
    records = filter(None, map(whole_object, file.rows[:100]))
    labelled = (r for r in records if isinstance(r.get("label", r.get("entities")), list))
    return frozenset(filter(None, map(subject, labelled)))
