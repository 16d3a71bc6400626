"""Traditional and full-width characters, put into the forms that a model learned from."""

import string
from collections.abc import Iterable
from functools import cache

import numpy as np

from lattice.characters import HALF_WIDTH
from lattice.lexicon.matching.folding import Folding
from lattice.texts import Texts

ALPHANUMERIC = string.ascii_letters + string.digits
WIDE_ALPHANUMERIC = "".join(chr(wide) for wide, code in HALF_WIDTH.items() if chr(code).isalnum())
_CHINESE_PUNCTUATION = "，：；！？（）～"  # full-width in any text
_UNMET, _USUAL, _SUSPECT = range(3)


class Normalizer:
    """No character becomes two, so offsets into the result are offsets into the user's text."""

    def __init__(self, known: Iterable[int], *, simplify: bool, narrow: bool) -> None:
        """`known` are the code points that the model has learned."""
        codes = frozenset(known)
        self._known, self._simplify = frozenset(map(chr, codes)), simplify
        self._narrow = {
            wide: code
            for wide, code in HALF_WIDTH.items()
            if (narrow if chr(code).isalnum() else code in codes and wide not in codes)
        }
        self._too_wide = frozenset(map(chr, self._narrow)) - frozenset(_CHINESE_PUNCTUATION)
        self._states = np.zeros(0x110000, np.uint8)  # of each code point, once it is met

    def __call__(self, texts: Texts) -> Texts:
        """`string` for each text. If none changes, the result is `texts` itself."""
        states = self._states.take(texts.codes)
        if not np.count_nonzero(states != _USUAL):
            return texts
        for code in set(texts.codes[states == _UNMET].tolist()):
            suspect = chr(code) in self._too_wide or (self._simplify and is_traditional(chr(code)))
            self._states[code] = _SUSPECT if suspect else _USUAL
        [at] = (self._states.take(texts.codes) == _SUSPECT).nonzero()
        suspects = np.zeros(len(texts), np.bool_)
        suspects[texts.bounds.searchsorted(at, "right") - 1] = True
        given = texts.take(suspects.nonzero()[0]).strings()
        if (changed := list(map(self.string, given))) == given:
            return texts
        codes = texts.codes.copy()
        codes[suspects.repeat(texts.lengths)] = Texts.of(changed).codes
        return Texts(codes, texts.bounds)

    def string(self, text: str) -> str:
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
