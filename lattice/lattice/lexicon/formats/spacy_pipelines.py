"""The word vectors of a spaCy pipeline, read without spaCy."""

from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray

from lattice.errors import LatticeError
from lattice.lexicon.formats.entries import Entries, ReadLog
from lattice.texts import Texts

# In a pipeline's vocab/: the matrix, each word's hash with its row, and every string.
FILES = ("vectors", "key2row", "strings.json")

_MULTIPLIER = np.uint64(0xC6A4A7935BD1E995)


def find_pipeline(path: Path) -> Path | None:
    """The folder of the pipeline that `path` is, holds, or names as an installed package."""
    if not path.exists() and str(path).isidentifier():
        try:
            package = find_spec(str(path))  # which runs none of its code
        except ValueError:  # a module that was made in memory
            return None
        path = Path(next(iter((package and package.submodule_search_locations) or []), path))
    if not (path / "meta.json").is_file():
        return None
    folders = (path, *sorted(path.iterdir()))
    return next((folder for folder in folders if (folder / "vocab" / FILES[2]).is_file()), None)


def read_pipeline(folder: Path, log: ReadLog) -> Iterator[Entries]:
    """Words in the order of the pipeline's own table. Many may share one row of the matrix."""
    vectors, table, strings = (folder / "vocab" / name for name in FILES)
    try:
        row_of = msgspec.msgpack.decode(table.read_bytes(), type=dict[int, int])
        words = msgspec.json.decode(strings.read_bytes(), type=list[str])
        keys, rows = np.fromiter(row_of, np.uint64), np.fromiter(row_of.values(), np.int32)
        if not row_of:
            hint = "Give a pipeline whose name ends in _md or _lg, such as zh_core_web_md."
            raise LatticeError("this spaCy pipeline has no table of word vectors", hint, folder)
        matrix = np.array(np.load(vectors, mmap_mode="r"), np.float32)
        if matrix.ndim != 2 or not np.isfinite(matrix).all():
            raise ValueError("its vectors are not a matrix of finite numbers")
        if not words or rows.min() < 0 or rows.max() >= len(matrix):
            raise ValueError("its table does not fit its vectors")
    except (ValueError, TypeError, OverflowError, EOFError, msgspec.MsgspecError) as error:
        cause = f"a damaged spaCy pipeline ({error})"
        raise LatticeError(cause, "Install or copy it again.", folder) from None
    log.check_width(matrix.shape[1])
    hashes = string_hashes(words)
    order = hashes.argsort()
    places = order.take(hashes.searchsorted(keys, sorter=order), mode="clip")
    # spaCy gives its own symbols, such as NOUN, numbers that no stored string has.
    named = hashes[places] == keys
    if not named.all():
        log.skipped["symbols"] = int(np.count_nonzero(~named))
    found = Texts.of(words).take(places[named])
    yield Entries(found, np.flatnonzero(named) + 1, matrix, vector_rows=rows[named])


def string_hashes(words: Sequence[str]) -> NDArray[np.uint64]:
    """spaCy's key for each word: MurmurHash64A of its UTF-8, with seed 1."""
    encoded = np.array([word.encode() for word in words], object)
    lengths = np.fromiter(map(len, encoded), np.int64, len(encoded))
    hashes = np.empty(len(words), np.uint64)
    for length in np.unique(lengths).tolist():
        chosen = np.flatnonzero(lengths == length)
        padded = encoded[chosen].astype(f"S{length // 8 * 8 + 8}")
        *blocks, tail = padded.view("<u8").reshape(len(chosen), -1).T
        state = np.full(len(chosen), length, np.uint64) * _MULTIPLIER ^ np.uint64(1)
        for block in blocks:
            state = (state ^ _mixed(block * _MULTIPLIER) * _MULTIPLIER) * _MULTIPLIER
        if length % 8:
            state = (state ^ tail) * _MULTIPLIER
        hashes[chosen] = _mixed(_mixed(state) * _MULTIPLIER)
    return hashes


def _mixed(numbers: NDArray[np.uint64]) -> NDArray[np.uint64]:
    return numbers ^ (numbers >> np.uint64(47))
