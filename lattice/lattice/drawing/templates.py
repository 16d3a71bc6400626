"""Jinja, as every picture and page uses it: whatever a template prints stays text."""

import base64
import hashlib

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from lattice.drawing import languages
from lattice.drawing.layout import legible, shortened


def render(template: str, /, **values: object) -> Markup:
    """`template` is a path within the package."""
    return Markup(_environment.get_template(template).render(values))


def _printed(value: object) -> object:
    return legible(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _percent(share: float, digits: int = 0) -> str:
    return f"{100 * share:.{digits}f}"


def _digest(script: str) -> str:
    """By which a content security policy allows one script."""
    return "sha256-" + base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()


_environment = Environment(
    loader=PackageLoader("lattice", "."),
    autoescape=True,
    finalize=_printed,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False}
_environment.globals |= {
    "say": languages.say,
    "listed": languages.listed,
    "language_tag": lambda: languages.LANGUAGES[languages.current.get()],
}
_environment.filters |= {
    "digest": _digest,
    "legible": legible,
    "shortened": shortened,
    "number": "{:,}".format,
    "percent": _percent,
}
