"""Corrected files, from `audit` or `evaluate --mistakes`: their labels replace the corpus's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain

from lattice.corpus.diagnostics import quoted
from lattice.corpus.documents import Block, Document, Entity
from lattice.corpus.options import ReadOptions
from lattice.corpus.reading import read_in_parts
from lattice.errors import LatticeError
from lattice.io.files import StrPath

Corrected = list[tuple[str, bool]]  # per document that is listed: its text, and whether it changed


@dataclass(frozen=True)
class Corrections:
    files: tuple[str, ...]
    entities: dict[str, tuple[Entity, ...]]  # by text, sorted

    @classmethod
    def read(cls, paths: Sequence[StrPath], options: ReadOptions) -> "Corrections":
        """Where two files hold a text, the later one is the later round, and wins."""
        options = replace(options, format=None, encoding=None, scheme=None)  # the corpus's own
        entities: dict[str, tuple[Entity, ...]] = {}
        for path in paths:
            own: dict[str, tuple[Entity, ...]] = {}
            for document in chain.from_iterable(read_in_parts(path, options)):
                gold = tuple(sorted(document.entities or ()))
                if document.text and own.setdefault(document.text, gold) != gold:
                    cause = f"has {quoted(document.text)} twice, with different entities"
                    raise LatticeError(cause, "Delete the row that is wrong.", path)
            entities |= own
        return cls(tuple(map(str, paths)), entities)

    def apply(self, block: Block) -> tuple[Block, Corrected]:
        """Unlabelled documents stay so, since a split is labelled throughout or not at all."""
        if not self.entities or block.spans is None:
            return block, []
        if not any(text in self.entities for text in block.texts.strings()):
            return block, []
        documents, corrected = list(block), []
        for number, document in enumerate(documents):
            if (gold := self.entities.get(document.text)) is not None:
                corrected.append((document.text, gold != tuple(sorted(document.entities or ()))))
                documents[number] = Document(document.text, gold)
        return Block.of(documents), corrected

    def check_used(self, corrected: Corrected) -> None:
        """A corrected text that no split holds would be work that is lost."""
        found = {text for text, _ in corrected}
        if lost := [text for text in self.entities if text not in found]:
            raise LatticeError(
                f"{len(lost):,} of the {len(self.entities):,} corrected texts are not among the "
                f"corpus's labelled texts, such as {quoted(lost[0])}",
                "Give every file that they came from, and undo any edit to a text. To add them as "
                "new documents, delete the column or key `predicted`.",
                ", ".join(self.files),
            )
