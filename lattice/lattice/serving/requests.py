"""From a request to its texts. A refusal gives the reason, and never quotes the request."""

import asyncio
import hmac
import json

from fastapi import HTTPException, Request
from starlette.requests import ClientDisconnect

from lattice.serving.limits import BODY_SECONDS, Limits

EXAMPLE = {"texts": ["曾任北方工业大学教授"]}
HUNG_UP = 499  # nobody receives it; proxies use this number for the same case
_SHAPE = 'Send {"texts": ["…"]}.'


def check_token(request: Request, token: bytes) -> None:
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    matches = hmac.compare_digest(given.strip().encode("latin-1"), token)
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
