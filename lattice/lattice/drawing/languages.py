"""The language of the pages. English is written in the code, and looked up for any other."""

import tomllib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib.resources import files

from lattice.errors import Hint, LatticeError

LANGUAGES = {"en": "en", "zh": "zh-CN"}  # each with its name in HTML's `lang`
current = ContextVar("language", default="en")


def check_language(language: str) -> None:
    if language not in LANGUAGES:
        hint = Hint(f"Give {{language}} one of {', '.join(LANGUAGES)}.", language=...)
        raise LatticeError(f"unknown language {language!r}", hint)


@contextmanager
def speaking(language: str) -> Iterator[None]:
    """Set the language of `say`, for this thread alone."""
    check_language(language)
    token = current.set(language)
    try:
        yield
    finally:
        current.reset(token)


def say(english: str, /, *values: object) -> str:
    """A text in the current language, with any `values` put in as by `str.format`."""
    text = translations(current.get()).get(english, english)
    return text.format(*values) if values else text


def listed(items: Iterable[str], most: int = 10) -> str:
    every = list(items)
    more = say(" and {:,} more", len(every) - most) if len(every) > most else ""
    return say(", ").join(every[:most]) + more


@cache
def translations(language: str) -> dict[str, str]:
    if language == "en":
        return {}
    return tomllib.loads((files("lattice.drawing") / f"{language}.toml").read_text("utf-8"))
