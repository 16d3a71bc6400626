"""Files that only gensim reads: fastText's .bin, and gensim's own pickles."""

import re
import shutil
import tempfile
from collections.abc import Iterator
from glob import escape
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from lattice.errors import LatticeError
from lattice.io.archives import Member
from lattice.lexicon.formats.entries import Entries, ReadLog, finite_rows
from lattice.texts import Texts

_ROWS_AT_ONCE = 8192
_ESCAPED_BYTE = re.compile(r"\\x([89a-f][0-9a-f])")  # how gensim spells a byte that is not UTF-8


def read_gensim_model(member: Member, log: ReadLog, *, fasttext: bool) -> Iterator[Entries]:
    vectors = _loaded(member, fasttext)
    log.check_width(vectors.vector_size)
    for at in range(0, len(vectors.index_to_key), _ROWS_AT_ONCE):
        words = list(map(str, vectors.index_to_key[at : at + _ROWS_AT_ONCE]))
        if fasttext:
            words = [_ESCAPED_BYTE.sub(lambda x: chr(0xDC00 + int(x[1], 16)), w) for w in words]
        lines = np.arange(at + 1, at + 1 + len(words))
        values = np.asarray(vectors.vectors[at : at + len(words)], np.float32)
        yield from finite_rows(Entries(Texts.of(words), lines, values), log)


def require_gensim(task: str) -> None:
    """It is not installed with the package on Python 3.14, where it has no wheel."""
    if find_spec("gensim") is None:
        hint = "Run `pip install gensim`. If that fails, use Python 3.11 to 3.13 for this step."
        raise LatticeError(f"{task} needs gensim, which is not installed", hint)


def _loaded(member: Member, fasttext: bool) -> Any:
    require_gensim(f"reading {member.name}")
    from gensim.models import KeyedVectors
    from gensim.models.fasttext import load_facebook_vectors
    from gensim.utils import SaveLoad

    with tempfile.TemporaryDirectory() as scratch:
        # gensim finds a big model's arrays beside it by name, so it needs the real path.
        if member.path or (not fasttext and any(sidecars(Path(member.name)))):
            path = Path(member.name).absolute()
        else:
            path = Path(scratch) / "model.bin"
            with path.open("wb") as copy:
                shutil.copyfileobj(member.stream, copy)
        try:
            model = load_facebook_vectors(str(path)) if fasttext else SaveLoad.load(str(path))
        except Exception as error:  # gensim lets through whatever damaged input happens to raise
            raise LatticeError(
                f"gensim cannot load it ({type(error).__name__}: {error})",
                "Check that the file is whole, with its .npy files if it has any; "
                "or export its vectors as word2vec text.",
                member.name,
            ) from None
    vectors = getattr(model, "wv", model)
    if not isinstance(vectors, KeyedVectors):
        hint = "Give a saved KeyedVectors, Word2Vec or FastText."
        raise LatticeError(f"holds a {type(model).__name__}, not word vectors", hint, member.name)
    return vectors


def sidecars(path: Path) -> list[Path]:
    """The array files that gensim saves beside a big model."""
    return sorted(path.parent.glob(f"{escape(path.name)}.*.np[yz]"))
