"""A tagger behind HTTP. Only this module can be imported without the `serve` extra."""

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING

from lattice.errors import Hint, LatticeError

if TYPE_CHECKING:
    from fastapi import FastAPI

    from lattice.tagging.tagger import Tagger

TOKEN_VARIABLE = "LATTICE_TOKEN"


@dataclass(frozen=True, kw_only=True)
class Limits:
    """What one worker accepts."""

    max_body: int = 1 << 20  # bytes in a request
    max_texts: int = 1000  # texts in a request
    max_length: int = 100_000  # characters in a text
    max_queue: int = 500_000  # characters in each queue

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value < 1:
                cause = Hint(f"{{{name}}} would refuse every request", **{name: value})
                raise LatticeError(cause, "Give 1 or more.")


def create_app(
    tagger: "Tagger",
    *,
    max_body: int = Limits.max_body,
    max_texts: int = Limits.max_texts,
    max_length: int = Limits.max_length,
    max_queue: int = Limits.max_queue,
) -> "FastAPI":
    """The ASGI application that `lattice serve` runs. The tagger is warm when this returns.

    It needs the `serve` extra. If LATTICE_TOKEN is set, tagging needs that as a bearer token.
    """
    from lattice.serving.app import application

    limits = Limits(
        max_body=max_body, max_texts=max_texts, max_length=max_length, max_queue=max_queue
    )
    return application(tagger, limits)


def bearer_token() -> bytes:
    """Empty if there is none. One that was read from a file often ends in a line break."""
    return os.fsencode(os.environ.get(TOKEN_VARIABLE, "")).strip()
