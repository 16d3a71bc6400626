"""Traditional and full-width characters, put into the forms that a model learned from."""

import string
from collections.abc import Iterable
from functools import cache

from lattice.lexicon.matching.folding import Folding

_WIDE = 0xFEE0  # from an ASCII character to its full-width form
ALPHANUMERIC = string.ascii_letters + string.digits
WIDE_ALPHANUMERIC = "".join(chr(ord(narrow) + _WIDE) for narrow in ALPHANUMERIC)
_CHINESE_PUNCTUATION = "，：；！？（）～"  # full-width in any text


class Forms:
    """No character becomes two, so offsets into the result are offsets into the user's text."""

    def __init__(self, known: Iterable[int], *, simplify: bool, narrow: bool) -> None:
        """`known` are the code points that the model has learned."""
        self._known, self._simplify = frozenset(map(chr, known)), simplify
        signs = {chr(ord(sign) + _WIDE): sign for sign in string.punctuation} | {"\u3000": " "}
        table = {
            wide: sign
            for wide, sign in signs.items()
            if sign in self._known and wide not in self._known
        }
        if narrow:
            table |= zip(WIDE_ALPHANUMERIC, ALPHANUMERIC, strict=True)
        self._narrow = str.maketrans(table)
        self._too_wide = frozenset(table) - frozenset(_CHINESE_PUNCTUATION)

    def plain(self, text: str) -> str:
        """A text is changed only if some character shows that it is in another form.

        So the 乾 of 乾隆 stays in simplified text, although it is also the traditional 干.
        """
        characters = set(text)
        if not self._too_wide.isdisjoint(characters):
            text = text.translate(self._narrow)
        traditional = set(filter(is_traditional, characters)) if self._simplify else set()
        # A lone one that the model knows is most likely part of a name, as the 昇 of 王昇 is.
        if len(traditional) > 1 or traditional - self._known:
            text = _simplified().string(text)
        return text


@cache
def is_traditional(character: str) -> bool:
    """Whether it has a simplified form, and no use of its own in simplified text."""
    if not "\u3400" <= character < "\ufb00" or character.encode("gb2312", "ignore"):
        return False  # nearly always, so OpenCC is seldom loaded
    return _simplified().string(character) != character


@cache
def _simplified() -> Folding:
    return Folding(fold_traditional=True)
