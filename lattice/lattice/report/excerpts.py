"""Users' text as a report quotes it: short, and with nothing invisible."""

import unicodedata
from functools import cache


@cache
def glyph(character: str) -> str:
    """The character, or its escape if it would be obeyed, or not seen, rather than shown."""
    unseen = unicodedata.category(character) in ("Cc", "Cf", "Cs", "Zl", "Zp")
    variation_selector = "\ufe00" <= character <= "\ufe0f"
    return ascii(character)[1:-1] if unseen or variation_selector else character


def visible(text: str) -> str:
    return "".join(map(glyph, text))


def shortened(text: str, most: int = 40) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"
