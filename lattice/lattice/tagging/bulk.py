"""`predict`: tag a file, a table, a dataset or a folder, in this process or on many workers.

Workers are given the very parts that one process would tag, so the output is the same.
"""

import logging
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

from lattice.corpus.documents import Document
from lattice.corpus.options import ReadOptions
from lattice.corpus.writers import Output, Result, write_results
from lattice.dataset.manifest import DATASET
from lattice.errors import Hint, LatticeError, no_effect
from lattice.io.files import StrPath
from lattice.io.outputs import check_output, check_standard_output, writing
from lattice.kernels import interpreted
from lattice.lexicon.sources import paths_of
from lattice.tagging.manifest import is_exported
from lattice.tagging.options import PATH_OPTIONS, model_path
from lattice.tagging.predictions import PredictedEntity
from lattice.tagging.reading import Parts, Splits
from lattice.tagging.tagger import Tagger
from lattice.workers import WorkerError, Workers, check_workers, start_workers

log = logging.getLogger(__name__)

_BEFORE_COMPILING = 60_000  # steps that Python takes sooner than numba loads
_PART_CHARACTERS, _PART_DOCUMENTS = 50_000, 4096  # either makes a part large enough

_taggers: dict[str, Tagger] = {}  # a worker's, by the job's own random name; at most one
_loading = threading.Lock()


def predict(
    model: StrPath,
    source: StrPath = "-",
    output: StrPath | None = None,
    *,
    output_format: str | None = None,
    output_scheme: str | None = None,
    redact: bool = False,
    least_sure: int | None = None,
    split: str | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    load: Callable[..., Tagger] = Tagger.load,
    **options: Any,
) -> None:
    """Write the entities of `source` to a file, a folder, or standard output.

    The arguments are the options of `lattice predict`. The other `options` are those of
    `read_corpus` and of `load`, which for a trained model is `lattice_train.Tagger.load`.
    """
    reading, model = ReadOptions.take(options), model_path(model)
    lists = {name: paths_of(options[name]) for name in PATH_OPTIONS if options.get(name)}
    inputs = [source, model, *chain(*lists.values())]
    path = None if output is None or os.fspath(output) == "-" else Path(output)
    folder = path if output and path and _takes_a_folder(source, output) else None
    form = Output.choose(path, output_format, output_scheme, redact=redact)
    parallel = bool(scheduler or (jobs or 1) > 1)
    check_workers(jobs, scheduler)
    _check_choices(least_sure, split, parallel, folder)
    if redact and options.get("link"):
        log.warning(no_effect("link", "in redacted output, where an id would say who it was"))
    if path is None:
        check_standard_output(inputs)
    elif not folder:
        check_output(path, overwrite=overwrite, inputs=inputs)

    if scheduler:  # its workers run in other folders
        model = model.absolute()
        options |= {n: [p.absolute() if p.exists() else p for p in lists[n]] for n in lists}
    tagger = load(model, **options)
    job = Job(load, model, options, tagger.fingerprint, reading, form, overwrite, tagger)
    if is_exported(model):  # its only kernels are small, so a few lines need not wait for numba
        job.steps = _BEFORE_COMPILING

    with start_workers(jobs, scheduler) if parallel else nullcontext() as workers:
        if folder:
            from lattice.tagging.bulk_folder import tag_folder

            tag_folder(job, Path(source), folder, inputs[1:], workers)
            return
        splits = Splits(source, reading, labelled=False)
        parts = splits.parts(splits.choose(split))
        if least_sure:
            parts = iter([tagger.least_sure(chain.from_iterable(parts), least_sure)])
        if path is None:
            job.write(parts, source, sys.stdout.buffer, workers)
            return
        with writing(path, overwrite=overwrite, inputs=inputs) as partial:
            job.write(parts, source, partial, workers)


@dataclass
class Job:
    """How to tag and write. It travels without its tagger, which each worker loads once."""

    load: Callable[..., Tagger]
    model: Path
    options: dict[str, Any]
    fingerprint: str
    reading: ReadOptions
    form: Output
    overwrite: bool
    loaded: Tagger | None
    steps: int = 0  # how many more may run as plain Python
    name: str = field(default_factory=lambda: os.urandom(8).hex())

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"loaded": None, "steps": 0}

    @property
    def tagger(self) -> Tagger:
        if self.loaded:
            return self.loaded
        with _loading:
            if self.name not in _taggers:
                _taggers.clear()
                _taggers[self.name] = self._load_again()
            return _taggers[self.name]

    def write(
        self, parts: Parts, source: StrPath, file: Path | BinaryIO, workers: Workers | None
    ) -> None:
        """Read and write here; and tag here too, unless there are `workers`."""
        waiting: deque[list[Document]] = deque()
        if Path(source).is_file() or Path(source).is_dir():  # a pipe's lines are answered at once
            parts = _merged(parts)

        def texts() -> Iterator[list[str]]:
            for part in parts:
                waiting.append(part)
                yield [document.text for document in part]

        tagged = workers.map(self.tag, texts()) if workers else map(self.tag, texts())
        results = (list(map(Result, waiting.popleft(), entities)) for entities in tagged)
        labels, has_ids = self.tagger.labels, self.tagger.has_ids
        write_results(results, file, self.form, labels, ids=has_ids, source=Path(source))

    def tag(self, texts: list[str]) -> list[tuple[PredictedEntity, ...]]:
        self.steps -= sum(map(len, texts)) * (3 + len(self.tagger.labels)) ** 2
        with interpreted() if self.steps > 0 else nullcontext():
            return [prediction.entities for prediction in self.tagger(texts)]

    def _load_again(self) -> Tagger:
        hint = "Every worker must see the model and its lists at the same paths, and unchanged."
        disabled = logging.root.manager.disable
        logging.disable(logging.WARNING)  # the user has seen what loading warns of
        try:
            tagger = self.load(self.model, **self.options)
        except (LatticeError, OSError) as error:
            raise WorkerError(f"a worker cannot open the model: {error}", hint) from None
        finally:
            logging.disable(disabled)
        if tagger.fingerprint != self.fingerprint:
            raise WorkerError("a worker found another model here", hint, self.model)
        return tagger


def _merged(parts: Parts) -> Parts:
    """Small files and Parquet's batches, together: a tagger is slow on a few texts at a time."""
    merged: list[Document] = []
    characters = 0
    for part in parts:
        merged += part
        characters += sum(len(document.text) for document in part)
        if characters >= _PART_CHARACTERS or len(merged) >= _PART_DOCUMENTS:
            yield merged
            merged, characters = [], 0
    if merged:
        yield merged


def _takes_a_folder(source: StrPath, output: StrPath) -> bool:
    """A folder of files gives a folder of results, unless the output is named as a file is."""
    path, has_slash = Path(output), os.fspath(output).endswith(("/", os.sep))
    if not Path(source).is_dir() or DATASET.holds(Path(source)):
        if has_slash:
            cause = "names a folder, but only a folder of files gives a folder of results"
            raise LatticeError(
                cause, Hint("Name a file: {output}.", output=path / "out.jsonl"), path
            )
        return False
    if has_slash and path.is_file():
        raise LatticeError("a file, where a folder is needed", "Choose another name.", path)
    return path.is_dir() if path.exists() else has_slash or not path.suffix


def _check_choices(
    least_sure: int | None, split: str | None, parallel: bool, folder: Path | None
) -> None:
    if least_sure and parallel:
        cause = Hint("{least_sure} ranks all the texts in one process", least_sure=...)
        raise LatticeError(
            cause, Hint("Leave out {jobs} and {scheduler}.", jobs=..., scheduler=...)
        )
    if folder and (least_sure or split):
        name = "least_sure" if least_sure else "split"
        cause = Hint(f"{{{name}}} gives one result, and not one for each file", **{name: ...})
        raise LatticeError(cause, Hint("Name a file: {output}.", output="out.jsonl"), folder)
