"""A tagger behind HTTP: the application, its queues and its pages."""

from typing import TYPE_CHECKING

from lattice.serving.limits import Limits

if TYPE_CHECKING:
    from fastapi import FastAPI

    from lattice.tagging.tagger import Tagger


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
    from lattice.serving.app import application  # here, so `from lattice import *` needs no extra

    limits = Limits(
        max_body=max_body, max_texts=max_texts, max_length=max_length, max_queue=max_queue
    )
    return application(tagger, limits)
