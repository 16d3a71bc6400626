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
from lattice.dataset.dataset import Dataset
from lattice.dataset.intermediate import MatchTask
from lattice.dataset.manifest import DATASET, EMBEDDINGS, LEXICON, VOCAB, WORDS, write_manifest
from lattice.dataset.options import MATCHERS, MAX_CHARS, MAX_TOKENS, OUTPUT
from lattice.dataset.passes import SplitBuild
from lattice.dataset.vocabulary import Vocabulary
from lattice.dataset.warnings import partial_label_warnings, unmatched_files, warnings_about
from lattice.dataset.word_ids import WordIds
from lattice.dataset.writing import ShardWriter
from lattice.errors import Hint, LatticeError
from lattice.io.files import StrPath, sha256, write_bytes
from lattice.io.folders import aside, check_replaceable, remove, staged
from lattice.io.ownership import foreign_in_staging
from lattice.lexicon.lexicon import Lexicon
from lattice.lexicon.sources import Paths, paths_of
from lattice.lexicon.stored import LEXICON as LEXICON_FORMAT
from lattice.processes import WorkerError
from lattice.workers import Workers, start_workers

log = logging.getLogger(__name__)

_REVISION = 2  # raise it when the same input comes to give other drafts or shards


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
    format: str | None = None,
    encoding: str | None = None,
    scheme: str | None = None,
    vocab: StrPath | None = None,
    max_chars: int = MAX_CHARS,
    max_tokens: int = MAX_TOKENS,
    matched_only: bool = False,
    labels_per_file: bool = False,
    matcher: str = MATCHERS[0],
    jobs: int | None = None,
    scheduler: str | None = None,
    **lexicon_options: Any,
) -> Dataset:
    """Match a lexicon against a corpus, and write the dataset in `output`.

    The arguments are the options of `lattice build`. `lexicon_options` go to `Lexicon.open`,
    except for those that `read_corpus` takes, such as `offsets` and `text_column`.
    """
    _check_options(max_chars, max_tokens, matcher, jobs, scheduler)
    output = Path(output)
    options = ReadOptions.take(lexicon_options, format=format, encoding=encoding, scheme=scheme)
    check_replaceable(output, DATASET)
    vocabulary = Vocabulary.default() if vocab is None else Vocabulary.open(vocab)
    others = [output, *_files_named(gaz, vocab, lexicon_options)]
    named = paths_of(corpus), paths_of(train), paths_of(dev), paths_of(test)
    sources = find_splits(*named, others, options, pool_train=not labels_per_file)
    if labels_per_file and len(sources.get("train", ())) < 2:
        cause = Hint("{labels_per_file} needs two or more train files", labels_per_file=...)
        hint: str = Hint("Name each with {train}. A folder or an archive counts as one.", train=...)
        raise LatticeError(cause, hint)
    if isinstance(gaz, Lexicon) and lexicon_options:
        raise TypeError(f"{', '.join(lexicon_options)} cannot change a Lexicon that is open")
    lexicon = gaz if isinstance(gaz, Lexicon) else Lexicon.open(gaz, **lexicon_options)
    if not sources:
        hint = "Name the corpus: its files, or a folder with train, dev and test files."
        error = NoCorpusError("no train, dev or test file is in the current folder", hint)
        error.lexicon = lexicon
        raise error

    splits = [SplitBuild(name, sources[name], options) for name in SPLITS if name in sources]
    settings = {"max_chars": max_chars, "max_tokens": max_tokens, "matched_only": matched_only}
    with (
        staged(output, DATASET, resumable=True) as stage,
        _work_folder(stage, [lexicon.fingerprint, max_chars, max_tokens]) as work,
    ):
        words = WordIds(len(lexicon), len(vocabulary))
        with start_workers(jobs, scheduler) as workers:
            shared = _shared(lexicon, work) if scheduler else lexicon
            task = MatchTask(work, shared, matcher, max_chars, max_tokens)
            types = _write_shards(stage, splits, task, vocabulary, words, workers)
            del shared, task  # unmaps the files in `work`
        vocabulary.save(stage / VOCAB)
        words.write_table(stage / WORDS, lexicon, matched_only=matched_only)
        words.write_embeddings(stage / EMBEDDINGS, lexicon)
        lexicon.save(stage / LEXICON, words.rows() if matched_only else None)
        fingerprint = LEXICON_FORMAT.read(stage / LEXICON)["fingerprint"]
        manifest = {
            "settings": settings,
            "labels": tag_names(types),
            "offset": len(vocabulary),
            "words": words.record(lexicon),
            "lexicon": {**lexicon.report, "fingerprint": fingerprint},
            "splits": {split.name: split.record() for split in splits},
            "sha256": {name: sha256(stage / name) for name in (EMBEDDINGS, WORDS, VOCAB)},
        }
        warnings = [*warnings_about(splits), *unmatched_files(lexicon, words.rows())]
        if labels_per_file:
            warnings += partial_label_warnings(splits)
            if files := splits[0].labels_per_file():
                manifest["labels_per_file"] = msgspec.to_builtins(files)
        del lexicon  # it may be mapped from `output`, which Windows could then not replace
        work.rename(aside(stage) / work.name)  # NFS keeps open files: none may reach the dataset
        write_manifest(stage, manifest)
    for warning in warnings:
        log.warning(warning)
    return Dataset(output)


def _write_shards(
    stage: Path,
    splits: Sequence[SplitBuild],
    task: MatchTask,
    vocabulary: Vocabulary,
    words: WordIds,
    workers: Workers,
) -> tuple[str, ...]:
    """Run both passes. Returns the labels in the order of their tags."""
    for split in splits:
        split.match(replace(task, keep_entities_whole=split.name == "train"), words, workers)
    if reused := sum(split.reused for split in splits):
        log.info("Reused the matches of %s characters from an interrupted build.", f"{reused:,}")

    trained = {name for s in splits if s.name == "train" for name in s.counts.entity_types}
    others = {name for s in splits for name in s.counts.entity_types} - trained
    types = (*sorted(trained), *sorted(others))

    numbering = hashlib.sha256(words.ids.data)
    numbering.update(repr([vocabulary.tokens, types]).encode())
    word_ids = task.folder / f"{numbering.hexdigest()[:32]}.ids"
    write_bytes(word_ids, words.ids.data)
    for split in splits:
        split.write(stage, ShardWriter(word_ids, vocabulary, types), workers)
    return types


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
        if bad_input or not any(work.glob("*.draft")):
            remove(work)
        raise


def _shared(lexicon: Lexicon, work: Path) -> Lexicon:
    """The lexicon where other machines can reach it, as they may not reach this one's cache."""
    remove(work / LEXICON)
    lexicon.save(work / LEXICON)
    return Lexicon.open(work / LEXICON)


def _check_options(
    max_chars: int, max_tokens: int, matcher: str, jobs: int | None, scheduler: str | None
) -> None:
    for name, value in (("max_chars", max_chars), ("max_tokens", max_tokens), ("jobs", jobs)):
        if value is not None and value < 1:
            cause = Hint(f"{{{name}}} is too small", **{name: value})
            raise LatticeError(cause, "Give a number of at least 1.")
    if matcher not in MATCHERS:
        raise LatticeError(f"unknown matcher {matcher!r}", f"Choose {' or '.join(MATCHERS)}.")
    if jobs and scheduler:
        hint = Hint(
            "Leave out {jobs}: a build uses every thread of the cluster's workers.", jobs=...
        )
        raise LatticeError(
            Hint("{jobs} and {scheduler} were both given", jobs=..., scheduler=...), hint
        )


def _files_named(
    gaz: Paths | Lexicon, vocab: StrPath | None, lexicon_options: dict[str, Any]
) -> list[Path]:
    """The inputs that are no corpus, whatever their names say."""
    named = [lexicon_options.get(name) for name in ("exclude", "char_vectors", "bigram_vectors")]
    named += [vocab, None if isinstance(gaz, Lexicon) else gaz]
    return [path for paths in named if paths for path in paths_of(paths)]
