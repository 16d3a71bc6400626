"""The routes."""

import asyncio
import json
import logging
import os
import traceback
from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, HTTPException, Request, Response, Security
from fastapi.responses import HTMLResponse
from fastapi.security import HTTPBearer

from lattice.serving import pages
from lattice.serving.limits import BODY_SECONDS, TOKEN_VARIABLE, Limits
from lattice.serving.queues import BATCH, Busy, Queues
from lattice.serving.requests import EXAMPLE, HUNG_UP, check_token, read_texts
from lattice.tagging.predictions import Prediction
from lattice.tagging.tagger import Tagger

log = logging.getLogger(__name__)


@dataclass
class Predictions:
    """One prediction for each text, in order."""

    predictions: list[Prediction]


@dataclass
class Refusal:
    """The reason, and what to do about it."""

    detail: str


def application(tagger: Tagger, limits: Limits) -> FastAPI:
    page_limits = replace(limits, max_texts=1, max_length=min(limits.max_length, pages.MAX_LENGTH))
    token, queues = bearer_token(), Queues(tagger, limits.max_queue)
    _warm(tagger)
    # FastAPI's own viewers load their scripts from the internet.
    app = FastAPI(
        title="flat-lattice", version=version("flat-lattice"), docs_url=None, redoc_url=None
    )

    async def tagged(request: Request, limits: Limits) -> list[Prediction]:
        if token:
            check_token(request, token)
        return await _answer(request, queues, await read_texts(request, limits))

    @app.post("/predict", **_described(limits, bool(token)))
    async def predict(request: Request) -> Response:
        """Find the entities in each text. `start` and `end` count Unicode code points."""
        found = [prediction.to_dict() for prediction in await tagged(request, limits)]
        body = json.dumps({"predictions": found}, ensure_ascii=False, separators=(",", ":"))
        # A lone surrogate becomes its JSON escape.
        return Response(body.encode(errors="backslashreplace"), media_type="application/json")

    @app.head("/health", include_in_schema=False)
    @app.get("/health", response_description='{"status": "ok"}')
    async def health() -> dict[str, str]:
        """Answers once the model is loaded and warm, even when the queues are full."""
        return {"status": "ok"}

    @app.get("/", include_in_schema=False)
    def try_page(request: Request) -> HTMLResponse:
        language = "zh" if request.headers.get("accept-language", "").startswith("zh") else "en"
        html = pages.try_page(tagger, language, page_limits.max_length, needs_token=bool(token))
        return HTMLResponse(html, headers={"Vary": "Accept-Language"})

    @app.post("/picture", include_in_schema=False)
    async def picture(request: Request) -> HTMLResponse:
        language = "zh" if request.query_params.get("language") == "zh-CN" else "en"
        found = await tagged(request, page_limits)
        drawn = [await asyncio.to_thread(pages.result, tagger, each, language) for each in found]
        return HTMLResponse("".join(drawn))

    @app.get("/docs", include_in_schema=False)
    def docs() -> HTMLResponse:
        return HTMLResponse(pages.docs_page(app.openapi()))

    return app


def bearer_token() -> bytes:
    """Empty if there is none. One that was read from a file often ends in a line break."""
    return os.fsencode(os.environ.get(TOKEN_VARIABLE, "")).strip()


def _warm(tagger: Tagger) -> None:
    """Small and large batches take different paths, and each loads its code on first use."""
    tagger(EXAMPLE["texts"])
    tagger(EXAMPLE["texts"] * (BATCH // 40))


async def _answer(request: Request, queues: Queues, texts: list[str]) -> list[Prediction]:
    """Wait for the predictions, but only for as long as the client does."""
    try:
        answer = asyncio.wrap_future(queues.submit(texts))
    except Busy:
        raise HTTPException(503, "The queue is full. Try again.", {"Retry-After": "1"}) from None
    # After the body, the only message that can come says that the client has gone.
    hang_up: asyncio.Future[Any] = asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([answer, hang_up], return_when=asyncio.FIRST_COMPLETED)
    finally:
        hang_up.cancel()
        answer.cancel()
    if answer.cancelled():
        raise HTTPException(HUNG_UP, "The client hung up.")
    if error := answer.exception():
        # Its message is left out, since that may quote the user's text.
        frames = "".join(traceback.format_tb(error.__traceback__))
        log.error("Tagging failed with %s:\n%s", type(error).__name__, frames.rstrip())
        raise HTTPException(500, f"Tagging failed with {type(error).__name__}.")
    return answer.result()


def _described(limits: Limits, needs_token: bool) -> dict[str, Any]:
    """What OpenAPI says of /predict. The route reads its own body, to stop at the limit."""
    text = {"type": "string", "maxLength": limits.max_length}
    schema = {
        "type": "object",
        "properties": {"texts": {"type": "array", "items": text, "maxItems": limits.max_texts}},
        "required": ["texts"],
        "additionalProperties": False,
    }
    refusals = {401: "The bearer token is missing or wrong."} if needs_token else {}
    refusals |= {
        408: f"The body did not arrive within {BODY_SECONDS} seconds.",
        413: f"The body is over {limits.max_body:,} bytes.",
        415: "The content type is not application/json.",
        422: f"The body is malformed, or has over {limits.max_texts:,} texts, or a text of over "
        f"{limits.max_length:,} characters.",
        503: f"The queue, which holds {limits.max_queue:,} characters, is full. Try again.",
    }
    content = {"application/json": {"schema": schema, "example": EXAMPLE}}
    return {
        "response_model": Predictions,
        "response_description": Predictions.__doc__,
        "responses": {n: {"model": Refusal, "description": why} for n, why in refusals.items()},
        "dependencies": [Security(HTTPBearer(auto_error=False))] if needs_token else [],
        "openapi_extra": {"requestBody": {"required": True, "content": content}},
    }
