"""Where a text falls into the lines or sentences that a model learned from."""

import re
from collections.abc import Iterator
from functools import cache

from lattice.dataset.windows import CLOSERS

LINE_ENDS, SENTENCE_ENDS, SEMICOLONS = "\n\r\v\f\x85\u2028\u2029", "。！？｡!?", "；;"


def split(text: str, marks: str) -> Iterator[tuple[int, str]]:
    """The parts that end at these marks, each after its offset. No part is empty.

    A model that never saw the end of a line is not shown the white space around a part either.
    """
    ends = [found.end() for found in _pattern(marks).finditer(text) if found[1]] if marks else []
    for start, end in zip([0, *ends], [*ends, len(text)], strict=True):
        part = text[start:end]
        if "\n" in marks:
            part = part.lstrip()
            start, part = end - len(part), part.rstrip()
        if part:
            yield start, part


@cache
def _pattern(marks: str) -> re.Pattern[str]:
    """Group 1 is a mark, with the marks and closing quotes after it."""
    mark = f"[{re.escape(marks)}]"
    closing = f"(?<![{LINE_ENDS}])[{re.escape(CLOSERS)}]"
    # The marks in 《你好！李焕英》, in a.cn/?id=1 and in &amp;lt end nothing.
    passed_over = f"《[^《》{LINE_ENDS}]{{1,40}}》|[!?;](?<=[!-~].)(?=[!-~])"
    return re.compile(f"{passed_over}|({mark}(?:{mark}|{closing})*)")
