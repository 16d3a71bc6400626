"""A self-contained page: figures in panels, then a list of pictures to search and filter."""

import base64
import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass

from lattice.report.html import asset, safe
from lattice.report.layout import visible

_WORD_KEY = (
    '<span><i class="key"></i>lexicon word</span>'
    '<span><i class="key exact"></i>is exactly an entity</span>'
    '<span><i class="key crossing"></i>crosses an entity’s edge</span>'
)


@dataclass(frozen=True)
class Card:
    """One picture in the list. The browser lays out only those that are asked for."""

    text: str  # what the search box looks in
    group: str  # a split, or a kind of mistake
    labels: Sequence[str]
    caption: str
    picture: str  # HTML


def page(title: str, subtitle: str, *parts: str) -> str:
    """The whole document. `parts` are HTML; its policy lets it run one script and fetch nothing."""
    script = asset("page.js")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    return f"""<!DOCTYPE html>
<html lang="en">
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


def card_list(
    noun: str, cards: Sequence[Card], groups: Iterable[str], hues: Mapping[str, int], key: str = ""
) -> str:
    """The search box, a filter by group and one by label, and the cards. `key` is HTML."""
    buttons = [_button("group", group, "") for group in groups if group]
    buttons += [_button("labels", label, f"--hue:{hue}") for label, hue in hues.items()]
    records = json.dumps([_record(card) for card in cards], ensure_ascii=False)
    records = records.encode(errors="backslashreplace").decode()  # lone surrogates
    # Only these can end a script element early, or keep it from ending.
    for opening in ("<!", "</s", "</S"):
        records = records.replace(opening, "\\u003c" + opening[1:])
    return f"""<section id="list" data-noun="{safe(noun)}">
<div class="toolbar">
<input id="search" type="search" lang="zh" placeholder="Search the text" aria-label="Search">
<div class="filters">{"".join(buttons)}</div>
</div>
<p class="legend"><output id="count"></output>{key}{_WORD_KEY}</p>
<div id="cards"></div>
<button id="more" hidden>Show more</button>
<noscript>{notice(f"The {noun} need JavaScript.")}</noscript>
<script id="records" type="application/json">{records}</script>
</section>"""


def _record(card: Card) -> dict[str, object]:
    """Group and labels as the buttons spell them."""
    labels = sorted({visible(label) for label in card.labels})
    return {**asdict(card), "group": visible(card.group), "labels": labels}


def _button(field: str, value: str, style: str) -> str:
    return (
        f'<button data-field="{field}" value="{safe(value)}" style="{style}" aria-pressed="false">'
        f"{safe(value)}</button>"
    )
