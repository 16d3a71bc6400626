"""Skip-gram vectors from sentences of tokens, trained with gensim."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lattice import progress
from lattice.errors import Hint, LatticeError

_TOKENS_PER_LINE = 10_000  # gensim ignores the rest of a longer sentence


@dataclass(frozen=True)
class TokenFile:
    """The text is cut once, into a file, because gensim reads it again every epoch."""

    path: Path

    def write(self, sentences: Iterable[list[str]]) -> int:
        tokens = 0
        with (
            self.path.open("w", encoding="utf-8", errors="replace") as file,
            progress.task("Cutting text") as advance,
        ):
            for sentence in sentences:
                for at in range(0, len(sentence), _TOKENS_PER_LINE):
                    file.write(" ".join(sentence[at : at + _TOKENS_PER_LINE]) + "\n")
                tokens += len(sentence)
                advance(1)
        return tokens

    def __iter__(self) -> Iterator[list[str]]:
        with self.path.open(encoding="utf-8") as file:
            yield from map(str.split, file)


def train_skip_gram(sentences: TokenFile, epochs: int, **settings: int) -> Any:
    from gensim.models import Word2Vec
    from gensim.models.callbacks import CallbackAny2Vec

    model = Word2Vec(sg=1, **settings)
    model.build_vocab(sentences)
    if len(model.wv) < 2:
        raise LatticeError(
            f"fewer than two distinct tokens occur {settings['min_count']} times in the text",
            Hint("Give more text, or lower {min_count}.", min_count=...),
        )
    with progress.task("Training vectors", epochs) as advance:
        watcher = CallbackAny2Vec()
        watcher.on_epoch_end = lambda _: advance(1)
        model.train(
            sentences, total_examples=model.corpus_count, epochs=epochs, callbacks=[watcher]
        )
    return model.wv
