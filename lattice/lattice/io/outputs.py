"""The one way to write a file that the user names, so that nothing of theirs is lost.

A file is replaced only if it is still as we wrote it, or with `overwrite`. An input, or a part of
a stored folder, is never replaced. `folders` holds output folders to the same rule.
"""

import hashlib
import os
import re
import shutil
import stat
import sys
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from lattice.errors import Hint, LatticeError
from lattice.io.cache import cache_folder
from lattice.io.files import StrPath, replacing, sha256
from lattice.io.manifests import kind_of

_ATTRIBUTE = "user.flat-lattice.sha256"
_ANOTHER_NAME = "Give the output another name."


@contextmanager
def writing(
    path: StrPath, *, overwrite: bool = False, inputs: Collection[StrPath] = ()
) -> Iterator[Path]:
    """Yield a path to write. It becomes `path` when the block ends without an error.

    The yielded path may have another extension. `inputs` are the files and folders that the work
    reads, with "-" for standard input.
    """
    path = Path(path)
    check_output(path, overwrite=overwrite, inputs=inputs)
    if path.exists() and not path.is_file():  # a pipe or a device, which must stay one
        yield path
    elif (descriptor := _descriptor(path)) is not None:
        # Opening /dev/stdout anew would empty the file that the shell's >> appends to.
        with tempfile.TemporaryDirectory() as folder:
            (spool := Path(folder, path.name)).touch()
            yield spool
            sys.stdout.flush()
            with spool.open("rb") as result, os.fdopen(os.dup(descriptor), "wb") as stream:
                shutil.copyfileobj(result, stream)
    else:
        target = path.resolve() if path.is_symlink() else path
        target.parent.mkdir(parents=True, exist_ok=True)
        mode = stat.S_IMODE(target.stat().st_mode) if target.exists() else None
        with replacing(target) as partial:
            partial.touch(0o666 if mode is None else 0o600)
            yield partial
            check_output(path, overwrite=overwrite, inputs=inputs)  # it may have been edited since
            _remember(partial, target)
            if mode is not None:
                partial.chmod(mode)


def check_output(
    path: StrPath, *, overwrite: bool = False, inputs: Collection[StrPath] = ()
) -> None:
    """Refuse now what `writing` would refuse, before any long work is done."""
    path = Path(path)
    with suppress(FileNotFoundError, NotADirectoryError):
        path.stat()  # raises for a link that leads back to itself
    if path.is_dir():
        raise LatticeError("a folder, where a file is needed", "Name a file in it.", path)
    if not path.is_file():
        return
    _refuse_inputs(path, path.stat(), inputs)
    if _descriptor(path) is not None:
        return
    stored = next(filter(None, map(kind_of, path.resolve().parents)), "")
    if (overwrite and not stored) or is_as_written(path):
        return
    if stored:
        raise LatticeError(f"the output would replace a file of {stored}", _ANOTHER_NAME, path)
    if path.stat().st_size:
        cause = "exists, and was edited or was not written by flat-lattice"
        hint = Hint(f"{_ANOTHER_NAME} To replace this file, add {{overwrite}}.", overwrite=True)
        raise LatticeError(cause, hint, path)


def check_standard_output(inputs: Collection[StrPath]) -> None:
    """Refuse `FILE >> FILE`, which would read its own output for ever."""
    with suppress(OSError):  # it is no file of the system's, as in a notebook
        descriptor = sys.stdout.fileno()
        if stat.S_ISREG((status := os.fstat(descriptor)).st_mode):
            _refuse_inputs(Path(f"/dev/fd/{descriptor}").resolve(), status, inputs)


def is_as_written(path: Path) -> bool:
    """Whether `writing` wrote this file, and nothing has changed it since."""
    digests = set()
    with suppress(OSError, AttributeError):
        digests.add(os.getxattr(path, _ATTRIBUTE))
    with suppress(OSError):
        digests.add(_note(path).read_bytes())
    return bool(digests) and sha256(path).encode() in digests


def _remember(partial: Path, target: Path) -> None:
    """Keep the file's hash: as its attribute, which follows it anywhere, or else in the cache."""
    digest = sha256(partial).encode()
    try:
        os.setxattr(partial, _ATTRIBUTE, digest)
    except (OSError, AttributeError):  # only Linux has the call, and not for every file system
        with suppress(OSError):  # then the next run asks for `overwrite`
            _note(target).parent.mkdir(parents=True, exist_ok=True)
            _note(target).write_bytes(digest)


def _note(path: Path) -> Path:
    return cache_folder() / "outputs" / hashlib.sha256(bytes(path.resolve())).hexdigest()[:32]


def _refuse_inputs(path: Path, status: os.stat_result, inputs: Collection[StrPath]) -> None:
    """By identity, since links give a file many names. Any file of an input folder may be read."""
    folders = [each for each in path.resolve().parents if each.exists() and not kind_of(each)]
    places = [status, *map(Path.stat, folders)]
    for each in inputs:
        with suppress(OSError):  # an input that cannot be opened is reported when it is read
            read = os.fstat(sys.stdin.fileno()) if each == "-" else Path(each).stat()
            if any(os.path.samestat(read, place) for place in places):
                name = "standard input" if each == "-" else each
                cause = f"the output would replace a file that is read from {name}"
                raise LatticeError(cause, _ANOTHER_NAME, path)


def _descriptor(path: Path) -> int | None:
    """The open file of this process that `path` stands for, as /dev/stdout stands for 1."""
    while path.exists():
        if re.fullmatch(rf"/dev/fd|/proc/{os.getpid()}/fd", str(path.parent.resolve())):
            return int(path.name)
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None
