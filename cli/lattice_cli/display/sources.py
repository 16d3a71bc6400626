"""How `build` and `lexicon` speak of a lexicon's files and vectors."""

from collections.abc import Mapping
from typing import Any

ORIGINS = {
    "file": "from a file",
    "lowercase": "from the lower-case form",
    "parts": "from the parts",
    "random": "random",
}


def origins(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {ORIGINS[origin]}" for origin, count in counts.items() if count)


def read_as(source: Mapping[str, Any]) -> str:
    return ", ".join(filter(None, (source[key] for key in ("format", "encoding", "compression"))))
