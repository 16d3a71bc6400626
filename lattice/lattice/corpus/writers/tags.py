"""Documents as tagged text, for tools that take columns or UER-py's predictions."""

import re

from lattice.corpus.documents import Block, Document
from lattice.corpus.options import SCHEMES, scheme_named
from lattice.corpus.tags import spans_to_ids

UER_HEADER = "pred_label\n"


def columns(document: Document, scheme: str = "BIO") -> str:
    """A `character TAB tag` row for each character, then a blank line."""
    rows = zip(document.text, tags_of(document, scheme), strict=True)
    return "".join(f"{character}\t{tag}\n" for character, tag in rows) + "\n"


def uer(document: Document, scheme: str = "BIO") -> str:
    """The line that goes under UER_HEADER: a tag for each character, and no text."""
    return " ".join(tags_of(document, scheme)) + "\n"


def tags_of(document: Document, scheme: str) -> list[str]:
    letters = SCHEMES[scheme_named(scheme)]
    block = Block.of([document])
    if block.spans is None:
        return ["O"] * len(document.text)
    types = [re.sub(r"\s", "_", label) for label in block.spans.labels]  # space separates tags
    names = ["O", *(f"{letter}-{name}" for name in types for letter in letters)]
    ids = spans_to_ids(block.spans, block.texts.bounds, block.spans.labels)
    return [names[i] for i in ids.tolist()]
