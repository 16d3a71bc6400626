"""The `flat_lattice` component for spaCy.

spaCy imports this module in every program, through an entry point, so it loads nothing more until
a component tags its first text.
"""

import logging
import shutil
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from spacy.language import Language
from spacy.scorer import get_ner_prf
from spacy.tokens import Doc, Span, SpanGroup
from spacy.training import Example
from spacy.util import filter_spans, minibatch

from lattice.errors import LatticeError

if TYPE_CHECKING:
    from lattice.tagging.predictions import PredictedEntity
    from lattice_train import Tagger

log = logging.getLogger(__name__)

SPANS_KEY = "lattice"
Files = str | Path | Sequence[str | Path]


@Language.factory(
    "flat_lattice",
    default_config={
        **{role: [] for role in ("gaz", "always", "never", "link")},
        "threshold": None,
        "labels": None,
        "device": "auto",
        "split_tokens": False,
    },
    assigns=["doc.ents", "doc.spans", "token.ent_iob", "token.ent_type", "token.ent_kb_id"],
    default_score_weights={"ents_f": 1.0, "ents_p": 0.0, "ents_r": 0.0, "ents_per_type": None},
)
def make_component(
    nlp: Language,
    name: str,
    model: str | Path,
    gaz: Files,
    always: Files,
    never: Files,
    link: Files,
    threshold: float | str | list[str] | None,
    labels: str | list[str] | None,
    device: str,
    split_tokens: bool,
) -> "Component":
    given = {"model": model, "gaz": gaz, "always": always, "never": never, "link": link}
    files = {role: _paths(each) for role, each in given.items()}
    return Component(files, device, split_tokens, {"threshold": threshold, "labels": labels})


class Component:
    """Fills `doc.spans["lattice"]` with every entity, and adds the outermost to `doc.ents`."""

    def __init__(
        self,
        files: dict[str, list[Path]],
        device: str,
        split_tokens: bool,
        options: dict[str, Any] | None = None,
    ) -> None:
        self._files, self._device, self._split_tokens = files, device, split_tokens
        self._options = options or {}
        self._has_warned = False

    @cached_property
    def _tagger(self) -> "Tagger":
        # Not sooner: spacy.load first makes the component with the paths that it was saved from.
        from lattice_train import Tagger

        files: dict[str, Any] = dict(self._files)
        return Tagger.load(files.pop("model")[0], device=self._device, **files, **self._options)

    @property
    def labels(self) -> tuple[str, ...]:
        try:
            return self._tagger.labels
        except LatticeError:  # spacy.load asks before `from_disk`. The first text will report it.
            return ()

    def __call__(self, doc: Doc) -> Doc:
        return self._annotated(doc, self._tagger(doc.text).entities)

    def pipe(self, docs: Iterable[Doc], *, batch_size: int = 1000) -> Iterator[Doc]:
        for batch in minibatch(docs, batch_size):  # type: ignore[no-untyped-call]
            predictions = self._tagger([doc.text for doc in batch])
            for doc, prediction in zip(batch, predictions, strict=True):
                yield self._annotated(doc, prediction.entities)

    def score(self, examples: Iterable[Example], **_: Any) -> dict[str, Any]:
        return get_ner_prf(examples)

    def _annotated(self, doc: Doc, entities: Sequence["PredictedEntity"]) -> Doc:
        if self._split_tokens:
            _split_at(doc, {edge for entity in entities for edge in (entity.start, entity.end)})
        spans, unaligned = {}, []
        for e in entities:
            span = doc.char_span(e.start, e.end, e.label, kb_id=e.id or 0, span_id=e.id or 0)
            if span is None:
                unaligned.append([e.start, e.end, e.label])
            else:
                spans[e] = span
        if unaligned and not (self._split_tokens or self._has_warned):
            self._has_warned = True
            log.warning("An entity that ends inside a token has no span. Set split_tokens for one.")
        attrs = {
            "scores": [e.score for e in spans],
            "offsets": [[e.start, e.end] for e in spans],
            "names": [e.name for e in spans],
            "link_scores": [e.link_score for e in spans],
            "unaligned": unaligned,
        }
        doc.spans[SPANS_KEY] = SpanGroup(doc, name=SPANS_KEY, attrs=attrs, spans=[*spans.values()])
        _add_ents(doc, [spans[e] for e in sorted(spans, key=lambda e: -e.score)])
        return doc

    def to_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> None:
        """Copy the model and its word lists, so that the saved pipeline works anywhere."""
        from lattice.tagging.options import model_path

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
                    if role == "model":
                        source = model_path(source)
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
        return Component, (self._files, self._device, self._split_tokens, self._options)


def _paths(files: Files) -> list[Path]:
    paths = [Path(files)] if isinstance(files, str | Path) else map(Path, files)
    return [path.absolute() if path.exists() else path for path in paths]


def _add_ents(doc: Doc, spans: Sequence[Span]) -> None:
    """As spaCy's own `ner` does, leave alone the entities that are there, and blocked tokens."""
    blocked = [doc[t.i : t.i + 1] for t in doc if t.ent_iob_ == "B" and not t.ent_type]
    free = [span for span in spans if all(token.ent_iob_ in ("", "O") for token in span)]
    # filter_spans keeps the longest and, of several on the same tokens, the first.
    doc.set_ents([*doc.ents, *filter_spans(free)], blocked=blocked)


def _split_at(doc: Doc, edges: set[int]) -> None:
    """Split the tokens that these places fall inside. The later pieces depend on the first."""
    inside = [[i for i in range(1, len(token)) if token.idx + i in edges] for token in doc]
    if not any(inside):
        return
    with doc.retokenize() as retokenizer:
        for token, cuts in zip(doc, inside, strict=True):
            if not cuts:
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
    # spaCy leaves the spans of `doc.spans` at their old token numbers.
    moved = list(accumulate((1 + len(cuts) for cuts in inside), initial=0))
    for group in doc.spans.values():
        for i, old in enumerate(list(group)):
            start, end = moved[old.start], moved[old.end]
            group[i] = Span(doc, start, end, old.label, kb_id=old.kb_id, span_id=old.id)
