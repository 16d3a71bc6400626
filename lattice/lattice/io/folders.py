"""Atomic folders: filled beside their place, and renamed when whole."""

import ctypes
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from lattice.errors import LatticeError
from lattice.io.manifests import FolderFormat


def staging_folder(target: Path) -> Path:
    target = target.resolve()
    return target.with_name(f".{target.name}.staging")


@contextmanager
def staged(target: Path, kind: FolderFormat, *, resumable: bool = False) -> Iterator[Path]:
    """Yield a folder to fill; it takes `target`'s place when the block ends without an error.

    A `resumable` staging folder outlives a failure, and is handed back as it was on the next try.
    """
    from filelock import FileLock, Timeout

    kind.check_replaceable(target)
    stage = staging_folder(target)
    stage.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(f"{stage}.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        cure = "Wait for it to end, or choose another place with -o."
        raise LatticeError(f"another process is writing this {kind.name}", cure, target) from None
    try:
        if not resumable:
            remove(stage)
        stage.mkdir(exist_ok=True)
        yield stage
        kind.check_replaceable(target)
        _put_in_place(stage, target.resolve())
    finally:
        if not resumable:
            remove(stage)
        with suppress(OSError):
            stage.rmdir()  # only if empty
        with suppress(OSError):
            Path(lock.lock_file).unlink()
        lock.release()


def _put_in_place(stage: Path, target: Path) -> None:
    old = target.with_name(f".{target.name}.old")
    remove(old)
    if not target.exists():
        stage.rename(target)
    elif _exchange(stage, target):
        stage.rename(old)
    else:
        target.rename(old)
        stage.rename(target)
    remove(old)


def _exchange(first: Path, second: Path) -> bool:
    """Swap two folders in one step, where the system can, so that neither name is ever missing."""
    swap = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    at_cwd, rename_exchange = -100, 2
    return bool(swap and swap(at_cwd, bytes(first), at_cwd, bytes(second), rename_exchange) == 0)


def remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
