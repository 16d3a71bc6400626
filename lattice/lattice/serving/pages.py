"""The page for trying a text, and the page that describes the API. Neither needs a network."""

import json
from collections.abc import Iterator
from importlib.resources import files
from typing import Any

from lattice.report.languages import listed, say, speaking
from lattice.report.render.html import entity_bar, label_hues, picture, safe, word_bars
from lattice.report.render.page import notice, page, word_key
from lattice.serving.requests import EXAMPLE
from lattice.tagging.predictions import Prediction
from lattice.tagging.tagger import Tagger, words_read

MAX_LENGTH = 2000  # characters that the page takes at once


def _asset(name: str) -> str:
    return (files("lattice.serving") / "assets" / name).read_text("utf-8")


def try_page(tagger: Tagger, language: str, max_length: int, *, needs_token: bool) -> str:
    with speaking(language):
        prompt, token = say("Type or paste Chinese text"), say("Bearer token")
        token_box = f'<input id="token" type="password" placeholder="{token}" aria-label="{token}">'
        form = f"""<style>{_asset("serving.css")}</style>
<form data-offline="{say("The server does not answer.")}">
<textarea id="text" lang="zh" rows="3" placeholder="{prompt}" aria-label="{prompt}" autofocus>
{EXAMPLE["texts"][0]}</textarea>
<div><button>{say("Find entities")}</button>{token_box * needs_token}
<span>{say("Up to {:,} characters.", max_length)} <a href="docs">{say("API reference")}</a></span>
</div></form>
<p id="problem" class="notice" role="alert" hidden></p>
<div id="result" aria-live="polite"></div>
<noscript>{notice(say("This page needs JavaScript."))}</noscript>"""
        labels = say("Labels: {}", listed(sorted(tagger.labels)))
        return page(say("Try the model"), labels, form, served_script=_asset("trying.js"))


def result(tagger: Tagger, prediction: Prediction, language: str) -> str:
    """One text's picture, and a table of its entities."""
    text, hues = prediction.text, label_hues(tagger.labels)
    with speaking(language):
        above = [entity_bar(text, entity, hues) for entity in prediction.entities]
        drawn = picture(text, above, word_bars(text, words_read(tagger, text), above))
        rows = "".join(
            f'<tr style="--hue:{hues[e.label]}"><td lang="zh">{safe(e.text)}</td>'
            f'<td><span class="dot"></span>{safe(e.label)}</td>'
            f"<td>{e.start}</td><td>{e.end}</td><td>{e.score:.4f}</td></tr>"
            for e in prediction.entities
        )
        names = say("Entity"), say("Label"), say("Start"), say("End"), say("Score")
        head = "".join(f"<th>{name}</th>" for name in names)
        table = f"<table><thead><tr>{head}</tr></thead><tbody>{rows}</tbody></table>"
        return (
            f'<article>{drawn}</article><p class="legend">{word_key()}</p>'
            f"<article>{table if rows else say('No entities were found.')}</article>"
        )


def docs_page(api: dict[str, Any]) -> str:
    """The OpenAPI document, for a person to read."""
    parts = [f"<style>{_asset('serving.css')}</style>"]
    for method, path in (("post", "/predict"), ("get", "/health")):  # its owner may have added more
        parts.append(f"<article><h2>{method.upper()} {path}</h2>")
        parts += [*_route(api["paths"][path][method]), "</article>"]
    for name in ("Predictions", "Prediction", "PredictedEntity", "Refusal"):
        schema = api["components"]["schemas"][name]
        fields = {key: _type(value) for key, value in schema["properties"].items()}
        parts.append(f"<article><h2>{name}</h2>{_terms(fields)}</article>")
    parts.append('<p><a href="openapi.json">openapi.json</a> · <a href=".">Try the model</a></p>')
    return page("API reference", f"Version {api['info']['version']}", *parts, served_script="")


def _route(route: dict[str, Any]) -> Iterator[str]:
    yield f"<p>{safe(route['description'].replace('`', ''))}</p>"
    for media_type, body in route.get("requestBody", {}).get("content", {}).items():
        example = safe(json.dumps(body["example"], ensure_ascii=False))
        token = "\nAuthorization: Bearer TOKEN" * ("security" in route)
        yield f"<pre>Content-Type: {media_type}{token}\n\n{example}</pre>"
    answers = {}
    for status, answer in route["responses"].items():
        kind = _type(answer["content"]["application/json"]["schema"])
        answers[f"{status} {kind}"] = answer["description"]
    yield _terms(answers)


def _type(schema: dict[str, Any]) -> str:
    if "items" in schema:
        return f"list of {_type(schema['items'])}"
    return str(schema.get("type") or schema["$ref"].rpartition("/")[2])


def _terms(meanings: dict[str, str]) -> str:
    rows = (f"<dt>{safe(term)}</dt><dd>{safe(meaning)}</dd>" for term, meaning in meanings.items())
    return f"<dl>{''.join(rows)}</dl>"
