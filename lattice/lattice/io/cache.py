"""The user's cache folder."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder() -> Path:
    """The user's cache folder for this product; LATTICE_CACHE overrides it."""
    if chosen := os.environ.get("LATTICE_CACHE"):
        return Path(chosen).expanduser()
    return user_cache_path("flat-lattice", appauthor=False, opinion=False)
