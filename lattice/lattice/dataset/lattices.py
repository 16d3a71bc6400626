"""Samples as arrays: windows of documents, and the lexicon words in each."""

from dataclasses import dataclass

from lattice.texts import Ints, Texts


@dataclass(frozen=True)
class Lattices:
    """Samples in document order. Words are named by lexicon row, so no dataset is needed."""

    texts: Texts  # one text a sample
    doc: Ints  # each sample's document
    offset: Ints  # where in that document the sample starts
    word_bounds: Ints  # sample i owns the words from word_bounds[i] to word_bounds[i + 1]
    head: Ints  # per word, within its sample: by head, and longest first within a head
    tail: Ints
    row: Ints
    label_ids: Ints | None = None  # per character, beside texts.codes

    def __len__(self) -> int:
        return len(self.texts)
