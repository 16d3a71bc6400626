"""The user's cache folder."""

import os
import sys
from pathlib import Path


def cache_folder() -> Path:
    """The user's cache folder for this product; LATTICE_CACHE overrides it."""
    if chosen := os.environ.get("LATTICE_CACHE"):
        return Path(chosen).expanduser()
    if sys.platform == "darwin":
        return Path.home() / "Library" / "Caches" / "flat-lattice"
    base = os.environ.get("LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME")
    return Path(base or Path.home() / ".cache") / "flat-lattice"
