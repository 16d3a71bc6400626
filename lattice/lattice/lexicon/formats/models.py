"""The vectors inside other programs' models: spaCy's pipelines, gensim's and fastText's models,
and a BERT's input embeddings."""

import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from glob import escape
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from lattice.errors import LatticeError
from lattice.io import hub
from lattice.io.archives import Member
from lattice.io.files import StrPath
from lattice.lexicon.formats.rows import ReadLog, VectorRows, decoded, finite_rows
from lattice.texts import Floats, Texts

# In a pipeline's vocab/: the matrix, each word's hash with its row, and every string.
SPACY_FILES = ("vectors", "key2row", "strings.json")
_MULTIPLIER = np.uint64(0xC6A4A7935BD1E995)

_ROWS_AT_ONCE = 8192
_ESCAPED_BYTE = re.compile(r"\\x([89a-f][0-9a-f])")  # how gensim spells a byte that is not UTF-8

BERT_VOCABULARY = "vocab.txt"
_WEIGHTS = ("model.safetensors", "pytorch_model.bin")
_EMBEDDINGS = "embeddings.word_embeddings.weight"
_HUB_NAME = re.compile(r"(?:\w[\w.-]*/)?\w[\w.-]*", re.ASCII)
_FILE_SUFFIX = re.compile(r"\.[A-Za-z]\w*$")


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
    return next(
        (folder for folder in folders if (folder / "vocab" / SPACY_FILES[2]).is_file()), None
    )


def read_pipeline(folder: Path, log: ReadLog) -> Iterator[VectorRows]:
    """Without spaCy: words in the order of its table. Many may share one row of the matrix."""
    vectors, table, strings = (folder / "vocab" / name for name in SPACY_FILES)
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
    yield VectorRows(found, np.flatnonzero(named) + 1, matrix, shared=rows[named])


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


def read_gensim_model(member: Member, log: ReadLog, *, fasttext: bool) -> Iterator[VectorRows]:
    vectors = _loaded(member, fasttext)
    log.check_width(vectors.vector_size)
    for at in range(0, len(vectors.index_to_key), _ROWS_AT_ONCE):
        words = list(map(str, vectors.index_to_key[at : at + _ROWS_AT_ONCE]))
        if fasttext:
            words = [_ESCAPED_BYTE.sub(lambda x: chr(0xDC00 + int(x[1], 16)), w) for w in words]
        lines = np.arange(at + 1, at + 1 + len(words))
        values = np.asarray(vectors.vectors[at : at + len(words)], np.float32)
        yield from finite_rows(VectorRows(Texts.of(words), lines, values), log)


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


def read_bert(weights: Path, log: ReadLog) -> Iterator[VectorRows]:
    vocabulary = weights.with_name(BERT_VOCABULARY)
    lines = vocabulary.read_bytes().replace(b"\r\n", b"\n").removesuffix(b"\n")
    tokens, matrix = decoded(lines + b"\n"), _embeddings(weights)
    if matrix.ndim != 2 or len(matrix) < len(tokens):
        raise LatticeError(
            f"has {len(tokens):,} entries, but the embeddings have shape {matrix.shape}",
            "Use the vocabulary that came with these weights.",
            vocabulary,
        )
    log.check_width(matrix.shape[1])
    numbers = np.arange(1, len(tokens) + 1)
    yield from finite_rows(VectorRows(tokens, numbers, matrix[: len(tokens)]), log)


def _embeddings(weights: Path) -> Floats:
    try:
        matrix = _read_embeddings(weights)
    except StopIteration:
        cause = f"holds no tensor named {_EMBEDDINGS}"
    except ModuleNotFoundError:
        cause = "is a pickle or holds bfloat16, and reading those needs torch"
        raise LatticeError(cause, 'In a checkout, run: pip install ".[train]"', weights) from None
    except Exception as error:  # damaged weights fail in too many ways to list
        cause = f"cannot be read as pretrained weights ({type(error).__name__})"
    else:
        return np.asarray(matrix, np.float32)
    raise LatticeError(cause, "Give a whole pretrained BERT, as transformers saves it.", weights)


def _read_embeddings(weights: Path) -> Any:
    from safetensors import safe_open

    if weights.suffix == ".safetensors":
        with safe_open(weights, "numpy") as file, suppress(TypeError):  # NumPy has no bfloat16
            name = next(name for name in file.offset_keys() if name.endswith(_EMBEDDINGS))
            return file.get_tensor(name)
        with safe_open(weights, "torch") as file:
            return file.get_tensor(name).float()
    import torch

    tensors = torch.load(weights, map_location="cpu", weights_only=True)  # which runs no code
    return next(tensors[name] for name in tensors if name.endswith(_EMBEDDINGS)).detach().float()


def find_bert(given: StrPath) -> tuple[Path, str] | None:
    """The weights and the name of a BERT in a folder or on the hub; None for any other file."""
    path, name = Path(given), str(given)
    if path.is_dir():
        weights = next((path / name for name in _WEIGHTS if (path / name).is_file()), None)
        if weights is None or not (path / BERT_VOCABULARY).is_file():
            hint = f"A BERT's folder holds {BERT_VOCABULARY}, and {' or '.join(_WEIGHTS)}."
            raise LatticeError("not a BERT's folder", hint, path)
        return weights, path.resolve().name
    if path.exists() or _FILE_SUFFIX.search(name) or not _HUB_NAME.fullmatch(name):
        return None
    return _from_hub(name), name


def _from_hub(name: str) -> Path:
    """The path of a model's weights, downloaded with its vocabulary unless both are at hand."""
    vocabulary = hub.fetch(name, [BERT_VOCABULARY])
    if vocabulary and (weights := hub.fetch(name, _WEIGHTS, vocabulary.parent.name)):
        return weights
    hint = f"A BERT has {BERT_VOCABULARY}, and {' or '.join(_WEIGHTS)}."
    raise LatticeError("this model on the hub is not a BERT", hint, name)
