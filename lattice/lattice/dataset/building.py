"""`lattice.build`: a corpus and a lexicon in, a dataset folder out."""

import hashlib
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from lattice.corpus.discovery.splits import find_splits
from lattice.corpus.options import SPLITS, ReadOptions
from lattice.corpus.tags import tag_names
from lattice.dataset.corrections import Corrections
from lattice.dataset.dataset import Dataset
from lattice.dataset.file_labels import labels_of_files, refuse_uneven_labels
from lattice.dataset.intermediate import SUFFIX, MatchTask
from lattice.dataset.manifest import DATASET, EMBEDDINGS, LEXICON, VOCAB, WORDS
from lattice.dataset.options import MATCHERS, MAX_CHARS, MAX_TOKENS, OUTPUT
from lattice.dataset.splits import SplitBuild
from lattice.dataset.vocabulary import Vocabulary
from lattice.dataset.warnings import label_warnings, match_warnings, per_file_warnings
from lattice.dataset.word_ids import WordIds
from lattice.dataset.writing import WriteTask
from lattice.errors import Hint, LatticeError
from lattice.io.files import StrPath, sha256
from lattice.io.folders import aside, check_replaceable, foreign_in_staging, remove, staged
from lattice.lexicon.lexicon import Lexicon
from lattice.lexicon.sources import Paths, paths_of
from lattice.lexicon.stored import LEXICON as LEXICON_FORMAT
from lattice.workers import WorkerError, check_workers, start_workers

log = logging.getLogger(__name__)

TASKS_ON_THREADS = 8  # a small build ends before processes could start
_REVISION = 3  # raise it when the same input comes to give other intermediate or final shards


class NoCorpusError(LatticeError):
    """No corpus was named, and the current folder has none. The lexicon is compiled by then."""

    lexicon: Lexicon


def build(
    corpus: Paths = (),
    *,
    gaz: Paths | Lexicon,
    output: StrPath = OUTPUT,
    train: Paths = (),
    dev: Paths = (),
    test: Paths = (),
    vocab: StrPath | None = None,
    max_chars: int = MAX_CHARS,
    max_tokens: int = MAX_TOKENS,
    matched_only: bool = False,
    labels_per_file: bool = False,
    same_labels: bool = False,
    matcher: str = MATCHERS[0],
    jobs: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    **options: Any,
) -> Dataset:
    """Match a lexicon against a corpus, and write the dataset in `output`.

    The arguments are the options of `lattice build`. The other `options` are those of
    `read_corpus`, such as `format` and `encoding`, and those of `Lexicon.open`.
    """
    output, reading = Path(output), ReadOptions.take(options)
    _check_options(max_chars, max_tokens, matcher, gaz, options)
    if labels_per_file and same_labels:
        both = "{labels_per_file} and {same_labels} say the opposite of each other"
        raise LatticeError(Hint(both, labels_per_file=..., same_labels=...), "Give one of them.")
    check_workers(jobs, scheduler)
    check_replaceable(output, DATASET, overwrite=overwrite)

    # Open the inputs, the slowest last.
    vocabulary = Vocabulary.default() if vocab is None else Vocabulary.open(vocab)
    named = paths_of(corpus), paths_of(train), paths_of(dev), paths_of(test)
    ignored = [output, *_other_inputs(gaz, vocab, options)]
    sources = find_splits(*named, ignored, reading, pool_train=not labels_per_file)
    corrections = Corrections.read(sources.get("corrections", []), reading)
    splits = [SplitBuild(name, sources[name], reading) for name in SPLITS if name in sources]
    lexicon = gaz if isinstance(gaz, Lexicon) else Lexicon.open(gaz, **options)
    if not splits:
        hint = "Name the corpus: its files, or a folder with train, dev and test files."
        error = NoCorpusError("no train, dev or test file is in the current folder", hint)
        error.lexicon = lexicon
        raise error

    with (
        staged(output, DATASET, resumable=True, overwrite=overwrite) as stage,
        _work_folder(stage, [lexicon.fingerprint, max_chars, max_tokens]) as work,
    ):
        with start_workers(jobs, scheduler, on_threads=TASKS_ON_THREADS) as workers:
            # The first pass reads, matches and cuts. Words get their ids in corpus order.
            words = WordIds(len(lexicon), len(vocabulary))
            shared = _shared(lexicon, work) if scheduler else lexicon
            match = MatchTask(work, shared, matcher, max_chars, max_tokens, corrections)
            for split in splits:
                split.match(replace(match, whole_entities=split.name == "train"), words, workers)
            del shared, match  # unmaps the files in `work`
            if reused := sum(split.reused for split in splits):
                log.info(f"Reused the matches of {reused:,} characters from an interrupted build.")
            corrections.check_used([each for split in splits for each in split.corrected])

            # Train's labels get the first tags, so that a model needs no others.
            first = splits[0]
            trained = sorted(first.counts.entity_types) if first.name == "train" else []
            others = {label for split in splits for label in split.counts.entity_types}
            labels = (*trained, *sorted(others.difference(trained)))
            if trained and not (labels_per_file or same_labels):
                refuse_uneven_labels(first.files)
            per_file = labels_of_files(first.files, trained) if labels_per_file and trained else []

            # The second pass gives characters, words and tags their ids, and writes the shards.
            write = WriteTask.prepare(work, words.ids, vocabulary, labels)
            for split in splits:
                split.write(stage, write, workers)

        vocabulary.save(stage / VOCAB)
        words.write_table(stage / WORDS, lexicon, matched_only=matched_only)
        words.write_embeddings(stage / EMBEDDINGS, lexicon)
        lexicon.save(stage / LEXICON, words.rows() if matched_only else None)
        fingerprint = LEXICON_FORMAT.read(stage / LEXICON)["fingerprint"]
        limits = {"max_chars": max_chars, "max_tokens": max_tokens}
        manifest = {
            "settings": {**limits, "matched_only": matched_only},
            "labels": tag_names(labels),
            "offset": len(vocabulary),
            "words": words.record(lexicon),
            "lexicon": {**lexicon.report, "fingerprint": fingerprint},
            "splits": {split.name: split.record() for split in splits},
            "sha256": {name: sha256(stage / name) for name in (EMBEDDINGS, WORDS, VOCAB)},
            "labels_per_file": msgspec.to_builtins(per_file),
            "corrections": list(corrections.files),
        }
        warnings = [*label_warnings(splits), *match_warnings(splits, lexicon, words.rows())]
        warnings += per_file_warnings(per_file) if labels_per_file else []
        del lexicon  # it may be mapped from `output`, which Windows could then not replace
        work.rename(aside(stage) / work.name)  # NFS keeps open files: none may reach the dataset
        DATASET.write(stage, manifest)
    for warning in warnings:
        log.warning(warning)
    return Dataset(output)


@contextmanager
def _work_folder(stage: Path, settings: Sequence[object]) -> Iterator[Path]:
    """Empty `stage` of all but the work that an interrupted build did with these settings.

    The work is kept after any failure but bad input, which should leave nothing behind.
    """
    work = stage / f"work-{hashlib.sha256(repr([_REVISION, settings]).encode()).hexdigest()[:16]}"

    def clear() -> None:
        kept = {stage / name.partition("/")[0] for name in foreign_in_staging(stage, DATASET)}
        for entry in set(stage.iterdir()) - {work, *kept}:
            remove(entry) if entry.is_dir() else entry.unlink()

    clear()
    work.mkdir(exist_ok=True)
    for partial in work.glob(".*.partial"):
        partial.unlink(missing_ok=True)
    try:
        yield work
    except BaseException as error:
        clear()
        bad_input = isinstance(error, LatticeError) and not isinstance(error, WorkerError)
        if bad_input or not any(work.glob(f"*{SUFFIX}")):
            remove(work)
        raise


def _shared(lexicon: Lexicon, work: Path) -> Lexicon:
    """The lexicon where other machines can reach it, as they may not reach this one's cache."""
    remove(work / LEXICON)
    lexicon.save(work / LEXICON)
    return Lexicon.open(work / LEXICON)


def _check_options(
    max_chars: int, max_tokens: int, matcher: str, gaz: Paths | Lexicon, options: dict[str, Any]
) -> None:
    for name, value in (("max_chars", max_chars), ("max_tokens", max_tokens)):
        if value < 1:
            cause = Hint(f"{{{name}}} is too small", **{name: value})
            raise LatticeError(cause, "Give a number of at least 1.")
    if matcher not in MATCHERS:
        raise LatticeError(f"unknown matcher {matcher!r}", f"Choose {' or '.join(MATCHERS)}.")
    if isinstance(gaz, Lexicon) and options:
        raise TypeError(f"{', '.join(options)} cannot change a Lexicon that is open")


def _other_inputs(
    gaz: Paths | Lexicon, vocab: StrPath | None, options: dict[str, Any]
) -> list[Path]:
    """The inputs that are no corpus, whatever their names say."""
    named = [options.get(name) for name in ("exclude", "char_vectors", "bigram_vectors")]
    named += [vocab, None if isinstance(gaz, Lexicon) else gaz]
    return [path for paths in named if paths for path in paths_of(paths)]
