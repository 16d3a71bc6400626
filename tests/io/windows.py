"""Windows's rules for files, imitated on Linux for this process."""

import os
import stat
from pathlib import Path

import pytest


def imitate_windows(monkeypatch):
    """No read-only or mapped file is deleted or replaced, and no folder of a mapped one renamed."""
    if not Path("/proc/self/maps").exists():
        pytest.skip("the imitation needs Linux's list of mapped files")

    def refuse_mapped(path):
        maps = Path("/proc/self/maps").read_text(errors="surrogateescape")
        if f" {path}\n" in maps or f" {path}/" in maps:
            raise PermissionError(13, "Access is denied", str(path))

    def refuse_kept(path):
        refuse_mapped(path)
        if path.is_file() and not path.stat().st_mode & stat.S_IWUSR:
            raise PermissionError(13, "Access is denied", str(path))

    def unlink(path, *, dir_fd=None, real=os.unlink):
        refuse_kept(Path(f"/proc/self/fd/{dir_fd}" if dir_fd else "", path).resolve())
        real(path, dir_fd=dir_fd)

    def replace(source, target, real=os.replace):
        refuse_mapped(Path(source).resolve())
        refuse_kept(Path(target).resolve())
        real(source, target)

    def rename(source, target):
        if Path(target).exists():
            raise FileExistsError(17, "Cannot create a file when that file already exists", target)
        replace(source, target)

    for name, rule in {
        "unlink": unlink,
        "remove": unlink,
        "replace": replace,
        "rename": rename,
    }.items():
        monkeypatch.setattr(os, name, rule)
    monkeypatch.setattr("lattice.io.folders._exchange", lambda *_: False)
