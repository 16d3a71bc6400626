"""What a request must be, and how OpenAPI describes that.

A refusal gives the reason, and never quotes the request.
"""

import asyncio
import hmac
import json
import shlex
from dataclasses import dataclass
from typing import Any

from fastapi import HTTPException, Request, Security
from fastapi.security import HTTPBearer
from starlette.requests import ClientDisconnect

from lattice.drawing.languages import say
from lattice.serving import TOKEN_VARIABLE, Limits

EXAMPLE = {"texts": ["曾任北方工业大学教授"]}
HUNG_UP = 499  # nobody receives it; proxies use this number for the same case
BODY_SECONDS = 30  # for a body to arrive
_SHAPE = 'Send {"texts": ["…"]}.'


@dataclass
class PredictedEntity:
    """`id` and `name` come from a dictionary, and `link_score` from --link. Each may be absent."""

    start: int
    end: int
    label: str
    text: str
    score: float
    id: str | None = None
    name: str | None = None
    link_score: float | None = None


@dataclass
class Prediction:
    text: str
    entities: list[PredictedEntity]


@dataclass
class Predictions:
    """One prediction for each text, in order."""

    predictions: list[Prediction]


@dataclass
class Info:
    version: str
    labels: list[str]
    fingerprint: str


@dataclass
class Refusal:
    """The reason, and what to do about it."""

    detail: str


def check_token(request: Request, token: bytes) -> None:
    if not token:
        return
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    matches = hmac.compare_digest(given.encode("latin-1").strip(), token)
    if scheme.lower() != "bearer" or not matches:
        reason = "The token is missing or wrong. Send the header Authorization: Bearer TOKEN."
        raise HTTPException(401, reason, {"WWW-Authenticate": "Bearer"})


async def read_texts(request: Request, limits: Limits) -> list[str]:
    # Another site's page can post a form to this address unasked, but it cannot post JSON.
    media_type = request.headers.get("content-type", "").partition(";")[0]
    if media_type.strip().lower() != "application/json":
        raise HTTPException(415, "Send JSON, with the header Content-Type: application/json.")
    body = await _body(request, limits.max_body)
    try:
        value = json.loads(body)  # unlike pydantic, it takes lone surrogates, as `predict` does
    except UnicodeDecodeError:
        raise HTTPException(422, "The body is not UTF-8. Send it as UTF-8, uncompressed.") from None
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise HTTPException(422, f"The body is not JSON ({error.msg}: {place}). {_SHAPE}") from None
    except (ValueError, RecursionError):  # a huge number, or very deep nesting
        value = None
    if reason := _fault(value, limits):
        raise HTTPException(422, reason)
    return list(value["texts"])


async def _body(request: Request, most: int) -> bytearray:
    too_large = f"The body is over the limit of {most:,} bytes. Send fewer texts at a time."
    declared = request.headers.get("content-length", "")
    if declared.isdecimal() and int(declared) > most:
        raise HTTPException(413, too_large)
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for chunk in request.stream():  # a chunked body declares no length
                body += chunk
                if len(body) > most:
                    raise HTTPException(413, too_large)
    except TimeoutError:
        reason = f"The body did not arrive within {BODY_SECONDS} seconds."
        raise HTTPException(408, reason, {"Connection": "close"}) from None
    except ClientDisconnect:
        raise HTTPException(HUNG_UP, "The client hung up.") from None
    return body


def _fault(value: object, limits: Limits) -> str | None:
    if not isinstance(value, dict) or value.keys() != {"texts"}:
        return f'The body must be an object whose only key is "texts". {_SHAPE}'
    if not isinstance(texts := value["texts"], list):
        return f'"texts" must be a list, even for one text. {_SHAPE}'
    if len(texts) > limits.max_texts:
        found = f"There are {len(texts):,} texts, and the limit is {limits.max_texts:,}."
        return f"{found} Send fewer at a time."
    for place, text in enumerate(texts):
        if not isinstance(text, str):
            return f'texts[{place}] is not a string. For a missing text, send "".'
        if len(text) > limits.max_length:
            found = f"texts[{place}] has {len(text):,} characters"
            return f"{found}, and the limit is {limits.max_length:,}. Send it in parts."
    return None


def refusals(limits: Limits, needs_token: bool) -> dict[int, str]:
    """What each status of /predict means, in the current language."""
    meanings = {401: say("The token is missing or wrong.")} if needs_token else {}
    return meanings | {
        408: say("The body did not arrive within {} seconds.", BODY_SECONDS),
        413: say("The body is over {:,} bytes.", limits.max_body),
        415: say("The content type is not application/json."),
        422: say(
            "The body is malformed, or has over {:,} texts, or a text of over {:,} characters.",
            limits.max_texts,
            limits.max_length,
        ),
        503: say("The queue, which holds {:,} characters, is full. Try again.", limits.max_queue),
    }


def curl(address: str, needs_token: bool) -> str:
    """A request to paste into a shell."""
    body = shlex.quote(json.dumps(EXAMPLE, ensure_ascii=False))
    token = f' -H "Authorization: Bearer ${TOKEN_VARIABLE}"' * needs_token
    return f"curl {shlex.quote(address)}{token} -H 'Content-Type: application/json' -d {body}"


def security(needs_token: bool) -> list[Any]:
    """It only tells OpenAPI of the token. `check_token` checks it."""
    return [Security(HTTPBearer(auto_error=False))] if needs_token else []


def described_predict(limits: Limits, needs_token: bool) -> dict[str, Any]:
    """What OpenAPI says of /predict. The route reads its own body, to stop at the limit."""
    text = {"type": "string", "maxLength": limits.max_length}
    schema = {
        "type": "object",
        "properties": {"texts": {"type": "array", "items": text, "maxItems": limits.max_texts}},
        "required": ["texts"],
        "additionalProperties": False,
    }
    content = {"application/json": {"schema": schema, "example": EXAMPLE}}
    meanings = refusals(limits, needs_token)
    return {
        "response_model": Predictions,
        "response_description": Predictions.__doc__,
        "responses": {n: {"model": Refusal, "description": why} for n, why in meanings.items()},
        "dependencies": security(needs_token),
        "openapi_extra": {"requestBody": {"required": True, "content": content}},
    }
