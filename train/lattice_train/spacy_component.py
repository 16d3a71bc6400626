"""The `flat_lattice` component for spaCy.

spaCy imports this module in every program, through an entry point, so it loads nothing more until
a component tags its first text.
"""

import shutil
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from spacy.language import Language
from spacy.tokens import Doc, SpanGroup
from spacy.util import filter_spans, minibatch

from lattice.errors import LatticeError

if TYPE_CHECKING:
    from lattice.tagging.predictions import PredictedEntity
    from lattice_train.tagger import Tagger

SPANS_KEY = "lattice"
Files = str | Path | Sequence[str | Path]


@Language.factory(
    "flat_lattice",
    default_config={"gaz": [], "always": [], "never": [], "device": "auto", "split_tokens": False},
    assigns=["doc.ents", "doc.spans", "token.ent_iob", "token.ent_type"],
)
def make_component(
    nlp: Language,
    name: str,
    model: str | Path,
    gaz: Files,
    always: Files,
    never: Files,
    device: str,
    split_tokens: bool,
) -> "Component":
    given = {"model": model, "gaz": gaz, "always": always, "never": never}
    return Component({role: _paths(files) for role, files in given.items()}, device, split_tokens)


class Component:
    """Fills `doc.spans["lattice"]` with every entity, and `doc.ents` with the outermost."""

    def __init__(self, files: dict[str, list[Path]], device: str, split_tokens: bool) -> None:
        self._files, self._device, self._split_tokens = files, device, split_tokens

    @cached_property
    def _tagger(self) -> "Tagger":
        # Not sooner: spacy.load first makes the component with the paths that it was saved from.
        from lattice_train.tagger import Tagger

        files: dict[str, Any] = dict(self._files)
        return Tagger.load(*files.pop("model"), device=self._device, **files)

    def __call__(self, doc: Doc) -> Doc:
        return self._annotated(doc, self._tagger(doc.text).entities)

    def pipe(self, docs: Iterable[Doc], *, batch_size: int = 1000) -> Iterator[Doc]:
        for batch in minibatch(docs, batch_size):  # type: ignore[no-untyped-call]
            for doc, found in zip(batch, self._tagger([doc.text for doc in batch]), strict=True):
                yield self._annotated(doc, found.entities)

    def _annotated(self, doc: Doc, entities: Sequence["PredictedEntity"]) -> Doc:
        if self._split_tokens:
            _split_at(doc, {edge for entity in entities for edge in (entity.start, entity.end)})
        # A space after a token is part of no token, so an entity of spaces has no span.
        spans = {
            e: doc.char_span(e.start, e.end, e.label, alignment_mode="expand") for e in entities
        }
        kept = {entity: span for entity, span in spans.items() if span}
        attrs = {"scores": [e.score for e in kept], "offsets": [[e.start, e.end] for e in kept]}
        doc.spans[SPANS_KEY] = SpanGroup(doc, name=SPANS_KEY, attrs=attrs, spans=[*kept.values()])
        # filter_spans keeps the longest and, of several on the same tokens, the first.
        ranked = sorted(kept, key=lambda entity: (entity.start - entity.end, -entity.score))
        doc.set_ents(filter_spans(kept[entity] for entity in ranked))
        return doc

    def to_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> None:
        """Copy the model and its word lists, so that the saved pipeline works anywhere."""
        folder = Path(path).absolute()
        if folder.resolve().is_relative_to(self._files["model"][0].resolve()):
            cause = "a pipeline cannot be saved inside its own model's folder"
            raise LatticeError(cause, "Choose another folder.", folder)
        self._tagger  # noqa: B018  # a model that cannot be opened is refused, not saved
        # They may be copies in this very folder, so it is replaced only at the end.
        with TemporaryDirectory(dir=folder.parent) as scratch:
            stage = Path(scratch, "new")
            for role, copies in self._inside(stage).items():
                for source, copy in zip(self._files[role], copies, strict=True):
                    copy.parent.mkdir(parents=True)
                    if source.exists():  # else it names a hub's file or an installed pipeline
                        (shutil.copytree if source.is_dir() else shutil.copy)(source, copy)
            if folder.exists():
                folder.rename(Path(scratch, "old"))
            stage.rename(folder)

    def from_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> "Component":
        copies = self._inside(Path(path).absolute())
        if not (model := copies["model"][0]).exists():
            hint = "Save the pipeline again. To use another model, add a new component."
            raise LatticeError("the saved pipeline does not hold this model", hint, model)
        for role, files in self._files.items():
            files[:] = [c if c.exists() else f for f, c in zip(files, copies[role], strict=True)]
        vars(self).pop("_tagger", None)
        return self

    def _inside(self, folder: Path) -> dict[str, list[Path]]:
        """Where each file's copy goes. It keeps its name, which may give its format or label."""
        return {
            role: [folder / f"{role}-{place}" / file.name for place, file in enumerate(files)]
            for role, files in self._files.items()
        }

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the paths, and each process opens the model for itself."""
        return Component, (self._files, self._device, self._split_tokens)


def _paths(files: Files) -> list[Path]:
    paths = [Path(files)] if isinstance(files, str | Path) else map(Path, files)
    return [path.absolute() if path.exists() else path for path in paths]


def _split_at(doc: Doc, edges: set[int]) -> None:
    """Split the tokens that these places fall inside. The later pieces depend on the first."""
    with doc.retokenize() as retokenizer:
        for token in doc:
            if not (cuts := [i for i in range(1, len(token)) if token.idx + i in edges]):
                continue
            pieces = [token.text[a:b] for a, b in pairwise([0, *cuts, len(token)])]
            # Left unset, a later piece would keep those of the token that stood in its place.
            attrs: dict[str | int, list[int | str]] = {
                "TAG": [token.tag] * len(pieces),
                "POS": [token.pos] * len(pieces),
                "DEP": [token.dep, *["dep" if token.has_dep() else 0] * len(cuts)],
                "SENT_START": [int(bool(token.is_sent_start)), *[0] * len(cuts)],
            }
            retokenizer.split(token, pieces, [token.head, *[token] * len(cuts)], attrs)
