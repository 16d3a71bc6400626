"""A self-contained page: figures in panels, then a list of pictures to search and filter."""

import base64
import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from lattice.errors import Hint, LatticeError
from lattice.io.files import write_text
from lattice.report.excerpts import visible
from lattice.report.languages import LANGUAGES, current, say
from lattice.report.render.html import asset, safe

_OUR_HEAD = re.compile(
    r"<!DOCTYPE html>\n(<.*>\n)+<title>.* · flat-lattice</title>\n<style>".encode()
)


@dataclass(frozen=True)
class Card:
    """One picture in the list. The browser lays out only those that are asked for."""

    text: str  # what the search box looks in
    group: str  # a split, or a kind of mistake
    labels: Sequence[str]
    caption: str
    picture: str  # HTML
    detail: str = ""  # follows the caption


def page(title: str, subtitle: str, *parts: str, served_script: str | None = None) -> str:
    """The whole document. `parts` are HTML; its policy lets it run one script and fetch nothing.

    A `served_script` replaces the script of the list, and may call the page's own server.
    """
    script = (asset("page.js") if served_script is None else served_script) + asset("hover.js")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    policy += "; connect-src 'self'" if served_script else ""
    return f"""<!DOCTYPE html>
<html lang="{LANGUAGES[current.get()]}">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<title>{safe(title)} · flat-lattice</title>
<style>{asset("page.css")}{asset("picture.css")}</style>
</head>
<body>
<header><h1>{safe(title)}</h1><p>{safe(subtitle)}</p></header>
<main>{"".join(parts)}</main>
<div id="hover" role="tooltip" lang="zh" hidden></div>
<script>{script}</script>
</body>
</html>
"""


def write_page(path: Path, html: str) -> None:
    """Only a page of ours is replaced: with its value forgotten, --html takes a corpus's name."""
    if path.exists():
        start = b"?"
        if path.is_file():
            with path.open("rb") as file:
                start = file.read(1 << 14)
        if start and not _OUR_HEAD.match(start):
            cause = "exists and is not a page that flat-lattice wrote, so it will not be replaced"
            raise LatticeError(cause, Hint("Give {html} another name.", html=...), path)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_text(path, html)


def panels(bodies: Mapping[str, str]) -> str:
    """Titled boxes of HTML, side by side. An empty one is left out."""
    boxes = [
        f'<section class="panel"><h2>{safe(title)}</h2>{body}</section>'
        for title, body in bodies.items()
        if body
    ]
    return f'<div class="panels">{"".join(boxes)}</div>' if boxes else ""


def tiles(figures: Mapping[str, str]) -> str:
    cells = (f"<div><dt>{safe(name)}</dt><dd>{safe(n)}</dd></div>" for name, n in figures.items())
    return f'<dl class="tiles">{"".join(cells)}</dl>'


def notice(message: str) -> str:
    return f'<p class="notice">{safe(message)}</p>'


def card_list(noun: str, cards: Sequence[Card], hues: Mapping[str, int]) -> str:
    """The search box, a filter by group and one by label, and the cards."""
    groups = dict.fromkeys(card.group for card in cards)
    buttons = [_button("group", group, "") for group in groups if group]
    buttons += [_button("labels", label, f"--hue:{hue}") for label, hue in hues.items()]
    records = json.dumps([_record(card) for card in cards], ensure_ascii=False)
    records = records.encode(errors="backslashreplace").decode()  # lone surrogates
    # Only these can end a script element early, or keep it from ending.
    for opening in ("<!", "</s", "</S"):
        records = records.replace(opening, "\\u003c" + opening[1:])
    search = say("Search the text")
    return f"""<section id="list" data-heading="{safe(say("{}: ", noun))}" data-of="{say(" of ")}">
<div class="toolbar">
<input id="search" type="search" lang="zh" placeholder="{search}" aria-label="{search}">
<div class="filters">{"".join(buttons)}</div>
</div>
<p class="legend"><output id="count"></output>{word_key()}</p>
<div id="cards"></div>
<button id="more" hidden>{say("Show more")}</button>
<noscript>{notice(say("This list needs JavaScript."))}</noscript>
<script id="records" type="application/json">{records}</script>
</section>"""


def word_key() -> str:
    """What the looks of a word's bar mean."""
    keys = {
        "": say("lexicon word"),
        "exact": say("is exactly an entity"),
        "crossing": say("crosses an entity’s boundary"),
    }
    return "".join(f'<span><i class="key {look}"></i>{text}</span>' for look, text in keys.items())


def _record(card: Card) -> dict[str, object]:
    labels = sorted({visible(label) for label in card.labels})  # as the buttons spell them
    return {**vars(card), "labels": labels, "detail": visible(card.detail)}


def _button(field: str, value: str, style: str) -> str:
    return (
        f'<button data-field="{field}" value="{safe(value)}" style="{style}" aria-pressed="false">'
        f"{safe(value)}</button>"
    )
