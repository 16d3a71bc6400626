"""Which samples share a batch: those of similar length, as many as the batch's cost allows."""

from collections.abc import Iterable, Iterator

import numpy as np

from lattice.corpus.documents import Document
from lattice.lattices.lattices import Lattices
from lattice.texts import Ints

# Lengths are blurred by this share before sorting, so that batches differ between epochs.
_BLUR = 0.05
CHUNK = 200_000  # characters that are matched, and sorted into batches, together


def cut_batches(
    characters: Ints,
    tokens: Ints,
    size: int,
    cost: int,
    shuffle: "np.random.Generator | None" = None,
) -> list[Ints]:
    """Indices of the samples in each batch, given each sample's characters and tokens.

    A batch holds at most `size` samples. It costs samples x most characters x most tokens, the
    pairs that attention scores, and only a batch of one may cost more than `cost`.
    """
    if len(tokens) == 1 and not shuffle:
        return [np.zeros(1, np.intp)]
    blur = shuffle.uniform(1 - _BLUR, 1 + _BLUR, len(tokens)) if shuffle else 1
    order = np.lexsort((tokens, characters * blur))
    batches: list[Ints] = []
    while len(order):
        next_up = order[:size]
        costs = np.arange(1, len(next_up) + 1) * np.maximum.accumulate(characters[next_up])
        costs *= np.maximum.accumulate(tokens[next_up])
        count = max(int(np.searchsorted(costs, cost, side="right")), 1)
        batches.append(order[:count])
        order = order[count:]
    return [batches[i] for i in shuffle.permutation(len(batches))] if shuffle else batches


def sizes(lattices: Lattices) -> tuple[Ints, Ints]:
    """Each sample's number of characters, and of tokens."""
    characters = lattices.texts.lengths
    return characters, characters + lattices.word_bounds[1:] - lattices.word_bounds[:-1]


def chunks(documents: Iterable[Document]) -> Iterator[list[Document]]:
    """Consecutive documents, about `CHUNK` characters at a time."""
    chunk: list[Document] = []
    held = 0
    for document in documents:
        chunk.append(document)
        held += len(document.text) + 1
        if held >= CHUNK:
            yield chunk
            chunk, held = [], 0
    if chunk:
        yield chunk
