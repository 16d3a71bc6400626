"""A folder of files to a folder of results, as a job that goes on after any interruption.

The job's record is written before the work: which model tags, and for each file its hash and its
result's name. A result appears only when it is whole, so one that exists is finished.
"""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from functools import cache, partial
from pathlib import Path, PurePosixPath

import msgspec

from lattice import progress
from lattice.corpus.discovery.files import brat_text, entries_in, refuse_output
from lattice.corpus.reading import read_in_parts
from lattice.errors import Hint, LatticeError
from lattice.io.files import StrPath, sha256
from lattice.io.folders import locked
from lattice.io.manifests import FolderFormat, kind_of
from lattice.io.outputs import check_output, writing
from lattice.lexicon.arrays import digest
from lattice.tagging.bulk import Job
from lattice.workers import Workers, ordered_map

log = logging.getLogger(__name__)

# Its record is hidden and has no extension, so that tools which read the folder pass over it.
RESULTS = FolderFormat("folder of results", ".flat-lattice-job", 1, frozenset(), "lattice predict")

_MARKERS = ("_SUCCESS", "_metadata", "_common_metadata")  # of Spark and Dask, beside a table
_PACKED = (".gz", ".bz2", ".xz")
_LARGE = 1 / 8  # of a job's bytes: such a file is shared out, or the others would wait for it


class _File(msgspec.Struct):
    sha256: str
    result: str

    def __post_init__(self) -> None:
        if Path(self.result).anchor or ".." in Path(self.result).parts:
            raise ValueError("a result lies outside the folder")


class _Record(msgspec.Struct):
    fingerprint: str  # of the tagger, and of the options for reading and writing
    files: dict[str, _File]  # by their paths in the source folder


def tag_folder(
    job: Job, source: Path, output: Path, inputs: Sequence[StrPath], workers: Workers | None
) -> None:
    """`inputs` are the files that the tagger reads."""
    names = _files_in(source, output)
    with locked(output / f"{RESULTS.record}.lock", RESULTS, output), _sweeping(output):
        record = _plan(job, source, names, output, inputs)
        tasks = [(source / name, output / record.files[name].result) for name in names]
        tasks = [(file, result) for file, result in tasks if not result.exists()]
        if finished := len(names) - len(tasks):
            log.info("Finished before, and kept: %d of %d files.", finished, len(names))
        gone = sorted(record.files[name].result for name in record.files.keys() - set(names))
        if gone := [result for result in gone if (output / result).exists()]:
            message = "%s: results whose files are gone, and which are kept: %d. One is %s."
            log.warning(message, output, len(gone), gone[0])

        sizes = {file: file.stat().st_size for file, _ in tasks}
        large = _LARGE * sum(sizes.values())
        whole = [task for task in tasks if workers and sizes[task[0]] <= large]
        whole.sort(key=lambda task: -sizes[task[0]])
        with progress.task("Tagging files", len(tasks)) as advance:
            for file, result in tasks:
                if not workers or sizes[file] > large:
                    _tag_file(job, (file, result), workers)
                    advance(1)
            absolute = ((file.absolute(), result.absolute()) for file, result in whole)
            for _ in workers.map(partial(_tag_file, job), absolute) if workers else ():
                advance(1)


def _tag_file(job: Job, task: tuple[Path, Path], workers: Workers | None = None) -> None:
    file, result = task
    if not result.exists():  # a cluster runs a task again if its worker died just after it
        with writing(result) as path:
            job.write(read_in_parts(file, job.reading, "tag"), file, path, workers)


def _files_in(source: Path, output: Path) -> list[str]:
    """The relative paths of the files to tag. No job's results are among them."""
    refuse_output(source)
    hint = Hint("Choose another {output}.", output=...)
    if kind := kind_of(output):
        raise LatticeError(f"is {kind}, and not a folder for results", hint, output)
    holds_results = cache(lambda folder: RESULTS.holds(source / folder))
    paths = (Path(brat_text(source / entry)).relative_to(source) for entry in entries_in(source))
    names = [
        path.as_posix()
        for path in dict.fromkeys(paths)
        if path.name not in _MARKERS and not any(map(holds_results, path.parents[:-1]))
    ]
    if not names:
        formats = "Give files in one of the formats of docs/formats.md."
        raise LatticeError("holds no file to tag", formats, source)
    read, written = source.resolve(), output.resolve()
    if written.is_relative_to(read) and any((read / n).is_relative_to(written) for n in names):
        raise LatticeError("the results would lie among the files that are read", hint, output)
    return names


def _plan(
    job: Job, source: Path, names: list[str], output: Path, inputs: Sequence[StrPath]
) -> _Record:
    """Delete the results that are out of date, and only then record the job."""
    fingerprint = digest([job.fingerprint, asdict(job.reading), asdict(job.form)])
    record = _Record(fingerprint, {})
    stale: list[Path] = []
    if (output / RESULTS.record).exists():
        earlier = RESULTS.load(output, _Record)
        stale = [output / file.result for file in earlier.files.values()]
        if earlier.fingerprint == fingerprint:
            record, stale = earlier, []
        elif not job.overwrite and any(map(Path.exists, stale)):
            cause = "holds the results of another model, or of other lists or options"
            hint = "Choose another {output}. To delete them and start anew, add {overwrite}."
            raise LatticeError(cause, Hint(hint, output=..., overwrite=True), output)

    taken = {file.result.casefold() for file in record.files.values()}
    with progress.task("Hashing files", len(names)) as advance:
        hashes = ordered_map(sha256, (source / name for name in names))
        for name, hashed in zip(names, hashes, strict=True):
            known = record.files.get(name)
            if not known or known.sha256 != hashed:
                result = known.result if known else _result_name(name, job.form.suffix, taken)
                record.files[name] = _File(hashed, result)
                stale.append(output / result)
            advance(1)
    read = [*inputs, *([] if output.resolve().is_relative_to(source.resolve()) else [source])]
    for path in stale:
        check_output(path, overwrite=job.overwrite, inputs=read)
    for path in stale:
        path.unlink(missing_ok=True)
    RESULTS.write(output, msgspec.to_builtins(record))
    return record


def _result_name(name: str, suffix: str, taken: set[str]) -> str:
    """a.txt.gz gives a.jsonl; or a.txt.gz.jsonl, if another file has taken that."""
    path = PurePosixPath(name)
    result = str((path.with_suffix("") if path.suffix in _PACKED else path).with_suffix(suffix))
    while result.casefold() in taken:
        result = name = name + suffix
    taken.add(result.casefold())
    return result


@contextmanager
def _sweeping(output: Path) -> Iterator[None]:
    """Before and after the job, delete what killed workers had half written."""

    def sweep() -> None:
        for path in output.rglob(".*.????????.partial"):
            with suppress(OSError):
                path.unlink()

    sweep()
    try:
        yield
    finally:
        sweep()
