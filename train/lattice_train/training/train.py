"""`lattice train`: a tagger that learns from a dataset's gold, from teachers, or from both."""

import logging
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import Any

from lattice.corpus.options import ReadOptions
from lattice.dataset.dataset import Dataset
from lattice.dataset.lattices import Lattices
from lattice.errors import Hint, LatticeError, no_effect
from lattice.features.vocabulary import FeatureVocab
from lattice.io.files import StrPath
from lattice.lexicon.sources import Paths, paths_of
from lattice.tagging.manifest import MODEL, WEIGHTS, ModelRecord, Training
from lattice_train.backbones.pretrained import Pretrained, find_pretrained
from lattice_train.devices import default_precision
from lattice_train.models import assemble
from lattice_train.serialization import save_model
from lattice_train.settings import Settings, resolve
from lattice_train.spec import ModelSpec, train_nesting
from lattice_train.training.checkpoints import Run, stored_result
from lattice_train.training.data.loader import TrainLoader
from lattice_train.training.data.raw_text import RawText, ScoredTexts
from lattice_train.training.distributed import joined
from lattice_train.training.loop import OnEpoch
from lattice_train.training.objectives.distillation import Distillation, RawLoader
from lattice_train.training.objectives.tagging import Tagging
from lattice_train.training.objectives.teachers import Teachers
from lattice_train.training.run import Job, changes_of, run_job
from lattice_train.training.warm_start import WarmStart, inherited

log = logging.getLogger(__name__)

_VOCAB_CHUNKS = 32  # of raw text, about a million characters, whose common tokens get vectors
_SMALL_WIDTH = 512  # a backbone up to this wide is quick to tune, and needs higher rates
_TAUGHT_SPAN_WIDTH = 32  # where there is no gold to measure
_OF_SPANS = ("span_width", "boundary_smoothing")
_UNREAD = {"crf": _OF_SPANS, "softmax": _OF_SPANS, "span": ("smoothing",), "joint": ()}


def train(
    data: StrPath | Dataset,
    output: StrPath,
    *,
    recipe: StrPath | None = None,
    backbone: StrPath | None = None,
    size: str | None = None,
    epochs: int | None = None,
    seed: int | None = None,
    device: str = "auto",
    settings: Mapping[str, Any] | None = None,
    resume: bool = False,
    overwrite: bool = False,
    init: StrPath | None = None,
    teacher: Paths = (),
    unlabelled: Paths = (),
    format: str | None = None,
    encoding: str | None = None,
    text_column: str | None = None,
    on_epoch: OnEpoch | None = None,
) -> dict[str, float]:
    """Train a recipe, `flat` by default, and write the best epoch's model to `output`.

    `settings` change the recipe's. With `resume`, an interrupted run goes on with its own recipe
    and settings; `overwrite` discards it. `init` is a trained model to start from, and to take the
    recipe from if none is given. Each `teacher`, a model or a dictionary, tags the `unlabelled`
    files, and the train split if that has no labels. `format`, `encoding` and `text_column` say how
    those files are read. `on_epoch` is called with each epoch's metrics, and the best epoch's are
    returned.
    """
    dataset = data if isinstance(data, Dataset) else Dataset(data)
    teachers, raw = ([*map(str, paths_of(paths))] for paths in (teacher, unlabelled))
    options = {"backbone": backbone, "size": size, "epochs": epochs, "seed": seed, "init": init}
    changes = changes_of(settings, **options, teacher=teachers, unlabelled=raw)
    reading = ReadOptions(format=format, encoding=encoding, text_column=text_column)
    with joined(device) as process:
        job = _Training(dataset, Path(output), process, os.fspath(recipe or ""), changes, reading)
        return run_job(job, resume=resume, overwrite=overwrite, on_epoch=on_epoch)


@dataclass
class _Training(Job):
    kind = MODEL

    reading: ReadOptions

    def __post_init__(self) -> None:
        dataset = self.dataset
        self._gold_labels = dataset.entity_types("train") if "train" in dataset.splits else ()
        self._nesting = train_nesting(dataset)
        # What the settings name is opened and hashed once.
        self._find_backbone = cache(find_pretrained)
        self._open_teachers = cache(partial(Teachers, process=self.process))
        unlabelled = None if self._gold_labels else dataset
        self._read_raw = cache(partial(RawText, options=self.reading, train=unlabelled))

    def new_run(self, changes: dict[str, Any]) -> Run:
        recipe = self.recipe
        if not recipe and changes.get("init"):
            recipe, shape = inherited(Path(changes["init"]))
            changes = shape | changes
        elif not recipe and changes.get("backbone"):
            recipe = f"{self._find_backbone(changes['backbone']).config.architecture}-flat"
        resolved = partial(
            resolve,
            recipe := recipe or "flat",
            changes,
            on_cpu=self.process.device.type == "cpu",
            precision=default_precision(self.process.device),
            nested=self._nesting.matters,
        )
        named = resolved()  # the files that these name decide the other settings
        self._check_sources(named)
        samples = self._read_raw(named.unlabelled).count if named.teacher else 0
        if self._gold_labels:
            samples += sum(shard.samples for shard in self.dataset.shards("train"))
        small = 0 < self._backbone_width(named) <= _SMALL_WIDTH
        return Run(recipe, changes, resolved(samples=samples, small=small))

    def finished_run(self) -> Run | None:
        if not MODEL.holds(self.output):
            return None
        made = (record := MODEL.load(self.output, ModelRecord)).training
        started = record.settings.get("init")
        is_result = started and made.dataset == self.dataset.fingerprint
        if not made.finished or (self._is_output(self.changes.get("init")) and not is_result):
            return None  # it diverged, or it is the starting point
        fingerprints = {
            "dataset": made.dataset,
            "checkpoint": made.checkpoint,
            "teacher": " ".join(made.teachers) or None,
            "unlabelled": made.unlabelled,
            # A run in the folder that it started from has replaced that model.
            "init": record.sha256[WEIGHTS] if self._is_output(started) else made.init,
        }
        stored = {name: getattr(made, name) for name in ("recipe", "changes", "best_epoch")}
        stored |= {"settings": record.settings, "fingerprints": fingerprints}
        return stored_result(MODEL, self.output, **stored)

    def fingerprints(self, settings: Settings) -> dict[str, str | None]:
        pretrained, taught, init = self._pretrained(settings), settings.teacher, settings.init
        return {
            "dataset": self.dataset.fingerprint,
            "checkpoint": pretrained.fingerprint if pretrained else None,
            "teacher": self._open_teachers(taught).fingerprint if taught else None,
            "unlabelled": self._read_raw(settings.unlabelled).fingerprint if taught else None,
            "init": MODEL.load(Path(init), ModelRecord).sha256[WEIGHTS] if init else None,
        }

    def objective(self, run: Run) -> Tagging:
        settings, dataset, pretrained = run.settings, self.dataset, self._pretrained(run.settings)
        start = WarmStart(settings, dataset) if settings.init else None
        teachers = self._open_teachers(settings.teacher) if settings.teacher else None
        labels = tuple(dict.fromkeys(self._gold_labels + (start.kept_labels if start else ())))
        labels = teachers.student_labels(labels) if teachers else labels
        gold = TrainLoader(dataset, settings, labels)

        def spec_for(parts: Iterable[Lattices]) -> ModelSpec:
            vocab = FeatureVocab.count(parts)
            if start:
                return replace(start.spec(vocab), labels=labels)
            spec = ModelSpec.for_dataset(dataset, settings, vocab, pretrained)
            if spec.spans and not (self._gold_labels or settings.span_width):
                spec = replace(spec, spans=replace(spec.spans, width=_TAUGHT_SPAN_WIDTH))
            return replace(spec, labels=labels)

        spec, raw = spec_for(gold.shards()), None
        if teachers:
            scored = ScoredTexts(gold.scored_texts())
            raw = RawLoader(self._read_raw(settings.unlabelled), teachers, spec, scored)
            spec = spec_for(chain(gold.shards(), raw.shards(_VOCAB_CHUNKS)))
        model = assemble(spec, pretrained)
        if start:
            start.fill(spec, model, {*self._gold_labels, *(teachers.labels if teachers else ())})
        parts = spec, model, gold, self.process
        objective = Distillation(*parts, raw) if raw else Tagging(*parts)
        if weights := run.fingerprints.get("init") or run.fingerprints["checkpoint"]:
            objective.keep_frozen_states(weights)
        self._describe(run, spec, gold)
        return objective

    def save(self, folder: Path, objective: Tagging, run: Run, finished: bool) -> None:
        read = run.fingerprints
        made = Training(
            recipe=run.recipe if run.recipe.endswith(".toml") else Path(run.recipe).name,
            changes=run.changes,
            dataset=self.dataset.fingerprint,
            checkpoint=read["checkpoint"],
            best_epoch=run.best_epoch,
            finished=finished,
            init=read.get("init"),
            teachers=(read.get("teacher") or "").split(),
            unlabelled=read.get("unlabelled"),
        )
        save_model(folder, objective.spec, objective.model, made)

    def _pretrained(self, settings: Settings) -> Pretrained | None:
        """With `init`, the backbone comes from that model."""
        wanted = settings.backbone and not settings.init
        return self._find_backbone(settings.backbone) if wanted else None

    def _backbone_width(self, settings: Settings) -> int:
        if settings.init:
            config = MODEL.load(Path(settings.init), ModelRecord).backbone
            return int(config["width"]) if config else 0
        return pretrained.config.width if (pretrained := self._pretrained(settings)) else 0

    def _is_output(self, path: str | None) -> bool:
        return bool(path and Path(path).resolve() == self.output.resolve())

    def _check_sources(self, settings: Settings) -> None:
        if not (self._gold_labels or settings.teacher):
            cause = "this dataset has no train split with labelled entities"
            message = "Build it with a labelled file as {train}, or give a dictionary as {teacher}."
            raise LatticeError(cause, Hint(message, train=..., teacher=...), self.dataset.path)
        if self._gold_labels and settings.teacher and not settings.unlabelled:
            cause = "train is labelled already, so the teacher has nothing to tag"
            raise LatticeError(cause, Hint("Give it raw text as {unlabelled}.", unlabelled=...))
        if any(map(self._is_output, settings.teacher)):
            hint = Hint("Name another folder with {output}.", output=...)
            raise LatticeError("the student would replace its teacher", hint, self.output)
        if settings.teacher:  # a wrong one is refused before a long file is read
            self._open_teachers(settings.teacher)

    def _describe(self, run: Run, spec: ModelSpec, gold: TrainLoader) -> None:
        """What is trained, what it cannot learn, and which options do nothing."""
        settings = spec.settings
        log.info("Training %s.", run.recipe)
        if settings.size and not settings.init:
            log.info("The backbone starts from scratch, at size %s.", settings.size)
        for leak in gold.term_dropout.leaks if gold.term_dropout else ():
            log.info("%s", leak.message)
        self._describe_decoder(spec)
        read, given = len(spec.inputs.word_labels), len(spec.inputs.lexicon.label_names)
        if read < given and settings.lexicon:
            why = "those with the most words" if read else "as only FLAT with `features` reads any"
            log.warning("The model reads %d of the %d dictionary labels, %s.", read, given, why)

        for name, value in vars(self.reading).items():
            if value and not settings.unlabelled:
                log.warning(no_effect(name, "without {unlabelled}", unlabelled=...))
        idle = dict.fromkeys(_UNREAD[settings.decoder], f"with the {settings.decoder} decoder")
        if not (settings.teacher and self._gold_labels):
            idle["gold_share"] = "unless there are both gold labels and a teacher"
        if not (settings.teacher and all(map(os.path.isfile, settings.teacher))):
            idle["self_training"] = "unless the only teachers are dictionaries"
        if not settings.init:
            idle["keep_labels"] = "unless the run starts from a model"
        for name in sorted(idle.keys() & run.changes.keys()):
            log.warning("The setting %s has no effect %s.", name, idle[name])

    def _describe_decoder(self, spec: ModelSpec) -> None:
        nesting, decoder = self._nesting, spec.settings.decoder
        overlap = f"{nesting.overlapping:,} of train's entities ({nesting.share:.1%}) overlap"
        opening = f"{overlap} another. " if nesting.overlapping else ""
        limit = f", for entities of up to {spec.spans.width} characters" if spec.spans else ""
        log.info("%sThe decoder is %s%s.", opening, decoder, limit)
        if nesting.matters and decoder != "span":
            message = f"Inner entities are lost: the {decoder} decoder cannot learn them."
            if spec.spans:
                message = "Its CRF cannot learn inner entities, so it finds fewer."
            log.warning(Hint(message + " Use {settings}.", settings={"decoder": "span"}))
        if spec.spans and (longer := nesting.longer_than(spec.spans.width)):
            message = f"Entities of train that are longer, and cannot be learned: {longer:,}. "
            log.warning(Hint(message + "Raise span_width with {settings}.", settings=...))
