"""What tells a word's label from its other company: a part of speech, a reading, a unit."""

import re
import unicodedata
from collections import Counter
from collections.abc import Container, Iterable, Sequence

NUMBER = re.compile(r"[-+]?[\d.,]*\d(?:[eE][-+]?\d+)?%?")
LABEL = r"[^\W\d][\w.-]{0,31}+"
# Labels so usual that one row is enough to show what a file is.
USUAL_LABEL = re.compile(
    r"n[rstz][a-z]{0,2}|nw|PER|LOC|ORG|GPE|MISC|TIME|DATE|PERSON|LOCATION|ORGANI[SZ]ATION|PRODUCT"
    r"|per|loc|org|gpe|person|location|organi[sz]ation|(?:PER|LOC|ORG|GPE)\.N[AO]M"
    r"|人名|地名|人物|地点|机构名?|组织名|组织机构名?"
)
# The tags of jieba, ICTCLAS, HanLP and LAC that do not mark a name or a kind of thing.
PART_OF_SPEECH = re.compile(
    r"[a-z]|a[dgln]|b[gl]|cc|d[fgl]|eng|m[gq]|n[glx]|pba|pbei|q[gtv]|r[gr]|r[yz][stv]?|tg"
    r"|u(?:[dgjlvz]|de[123]|deng|dh|guo|le|lian|ls|suo|yy|zhe|zhi)|v(?:[dfgilnqx]|shi|you)|xc|[yz]g"
)
_UNIT = re.compile(
    r"(?i).*[\da-z克升米里元次吨度卡尔位]/(?:[mkμnd]?[gml]|[hsdt]|min|m?mol|cm|m[23]|kwh"
    r"|小时|分钟|公[斤里]|千[克米]|毫[克升]|[平立]方米)"
)
_SYLLABLE = re.compile(r"(?:[zcs]h|[b-df-hj-np-tw-z])?[aeiouv]{1,3}+(?:ng?+|r(?![aeiou]))?+")
PATTERN_LIKE = re.compile(
    r"\\(?:[dwsDWS]|p\{|u[0-9a-fA-F]{4})|[\])]\{\d+(?:,\d*)?\}|\[[^][]*(?:\d-9|a-z|A-Z)[^][]*\]|\.[*+]"
    r"|\([^()|]+\|[^()]+\)|^\^.+\$$"
)
_SEPARATOR = re.compile(r"@@|[\s,，;|/]")
_TONES = re.compile(r"[\d:\u0300-\u036f]")


def without_parts_of_speech(tags: Iterable[str]) -> list[str]:
    return [tag for tag in tags if not PART_OF_SPEECH.fullmatch(tag)]


def are_usual(values: Sequence[str]) -> bool:
    return all(USUAL_LABEL.fullmatch(v) or PART_OF_SPEECH.fullmatch(v) for v in set(values))


def are_repetitive(values: Sequence[str]) -> bool:
    """Labels come again and again; readings, translations and notes do not."""
    return len(values) > 2 and 3 * len(set(values)) <= 2 * len(values)


def are_readings(pairs: Sequence[tuple[str, str]]) -> bool:
    """Whether nearly all of these words are followed by pinyin: one syllable per character."""
    spelled = []
    for word, text in pairs:
        letters = _TONES.sub("", unicodedata.normalize("NFD", text[:200]))
        rest, syllables = _SYLLABLE.subn("", letters)
        spelled += [text] if syllables == len(word) and not rest.strip(" \t'|,()") else []
    return bool(spelled) and 5 * len(spelled) >= 4 * len(pairs) and not are_repetitive(spelled)


def suffix_labels(text: str, separator: str, *, sure: bool = False) -> Counter[str]:
    """The labels that end rows of a list, as LOC ends `兰州/LOC`; none if the ends are not labels.

    Only rows with Chinese are evidence, so `TCP/IP` stays whole. `sure` says that there are some.
    """
    pattern = rf"(?m)^([^\t\n]*)[{separator}] ?({LABEL})[^\S\n]*+$"
    rows = re.findall(pattern, text) if re.search(f"[{separator}]", text) else []
    rows = [(stem, end) for stem, end in rows if stem.strip() and not is_unit(f"{stem}/{end}")]
    usual = {end for _, end in rows if USUAL_LABEL.fullmatch(end)}
    ends = [end for stem, end in rows if not stem.isascii() or end in usual]
    counts = Counter(ends)
    latin = [end for end in ends if end.isascii() or end in usual]
    size = text.strip().count("\n") + 1
    if sure or (are_repetitive(ends) and 2 * len(ends) > size):
        return counts or Counter(end for _, end in rows)
    evidence = sum(counts[end] for end in usual)
    if separator == "/":  # Latin letters after Chinese and a slash are seldom part of the word
        evidence = sum(end in usual or counts[end] > 2 or 5 * len(latin) > size for end in latin)
        often = [end for end in ends if counts[end] > 1 and len(end) > 1]  # 药品, but not 元/吨
        if 2 * len(often) > len(ends) and 10 * len(often) > size:
            return Counter(often) | Counter(latin)
    return Counter(end for end in latin if end in usual or 2 * evidence > len(latin))


def split_labels(row: str, known: Container[str]) -> tuple[str, list[str]]:
    """The word and the labels of a row that is not written as the others of its file are.

    It must end in labels, which are `known` or usual, and perhaps in numbers. Else it is one word.
    """
    for separator in dict.fromkeys(_SEPARATOR.findall(row)):
        fields = row.split(separator)
        labels: list[str] = []
        while len(fields) > 1:
            if (last := fields[-1].strip()) in known or USUAL_LABEL.fullmatch(last):
                labels.insert(0, last)
            elif last and not (NUMBER.fullmatch(last) or PART_OF_SPEECH.fullmatch(last)):
                break
            fields.pop()
        if labels and (word := separator.join(fields).strip()):
            return word, labels
    return row, []


def is_unit(row: str) -> bool:
    return _UNIT.fullmatch(row) is not None
