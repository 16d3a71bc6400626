"""Match a lexicon against Chinese text, and write the lattices that FLAT trains on.

The names in `__all__` are the public interface. Each loads on first use, so that importing the
package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from lattice.errors import LatticeError

if TYPE_CHECKING:
    from lattice.builder.building import build
    from lattice.corpus.documents import Document, Entity
    from lattice.corpus.reading import read_corpus
    from lattice.dataset.dataset import Dataset
    from lattice.lexicon.gazetteer import Gazetteer
    from lattice.lexicon.lexicon import Lexicon
    from lattice.lexicon.vector_training import train_vectors
    from lattice.report.checks.checking import check
    from lattice.report.inspection import inspect
    from lattice.serving import create_app
    from lattice.tagging.tagger import Tagger

__all__ = [
    "Dataset",
    "Document",
    "Entity",
    "Gazetteer",
    "LatticeError",
    "Lexicon",
    "Tagger",
    "build",
    "check",
    "create_app",
    "inspect",
    "read_corpus",
    "train_vectors",
]

_MODULES = {
    "Dataset": "dataset.dataset",
    "Document": "corpus.documents",
    "Entity": "corpus.documents",
    "Gazetteer": "lexicon.gazetteer",
    "Lexicon": "lexicon.lexicon",
    "Tagger": "tagging.tagger",
    "build": "builder.building",
    "check": "report.checks.checking",
    "create_app": "serving",
    "inspect": "report.inspection",
    "read_corpus": "corpus.reading",
    "train_vectors": "lexicon.vector_training",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return list(__all__)
