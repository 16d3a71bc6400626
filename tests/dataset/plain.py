"""The slow, obvious twin of a build: Python strings and loops."""

SENTENCE_ENDS, COMMAS, CLOSERS, SPACES = (
    "。！？!?.…｡\n",
    "，、；：,;:､",
    "”’」』）》】〕)]",
    " \t\u3000",
)


def words_in(text, lexicon):
    """Every (head, tail) of a word of two or more characters: by head, and longest first."""
    return [
        (head, tail)
        for head in range(len(text))
        for tail in range(len(text) - 1, head, -1)
        if text[head : tail + 1] in lexicon
    ]


def tagged(entities):
    """Of overlapping entities the longest, then the earliest."""
    kept = []
    for entity in sorted(entities, key=lambda e: (e.start - e.end, e.start)):
        if all(entity.end <= other.start or other.end <= entity.start for other in kept):
            kept.append(entity)
    return kept


def grade(text, cut, entities):
    """How good a cut before text[cut] is."""
    if broken := sum(e.start < cut < e.end for e in (*entities, *tagged(entities))):
        return -min(broken, 8)
    marks = SENTENCE_ENDS + COMMAS + CLOSERS
    before, after = text[cut - 1], text[cut]
    if before in SPACES:
        return 3
    if after in marks or (before in ".,:" and "!" <= after <= "~"):
        return 2
    run = set(text[len(text[:cut].rstrip(marks)) : cut])
    return 5 if run & set(SENTENCE_ENDS) else 4 if run & set(COMMAS) else 2


def windows(text, lexicon, max_chars, max_tokens, entities=()):
    """Each window's (start, end)."""

    def fits(piece):
        return len(piece) <= max_chars and len(piece) + len(words_in(piece, lexicon)) <= max_tokens

    start = 0
    while start < len(text):
        ends = [end for end in range(start + 1, len(text) + 1) if fits(text[start:end])]
        end = ends[-1]
        if end < len(text):
            end = max(ends, key=lambda cut: (grade(text, cut, entities), cut))
        yield start, end
        start = end


def tags(start, end, entities):
    """The BMES tags of the window from `start` to `end`."""
    found = ["O"] * (end - start)
    for entity in tagged(entities):
        low, high = max(entity.start, start) - start, min(entity.end, end) - start
        if low < high:
            letters = "S" if high - low == 1 else "B" + "M" * (high - low - 2) + "E"
            found[low:high] = [f"{letter}-{entity.label}" for letter in letters]
    return found


def rows(splits, lexicon, vocabulary, max_chars, max_tokens):
    """Every split's shard rows, with tags by name, and the words in the order of their ids."""
    ids, found = {"</unk>": len(vocabulary)}, {}
    for name, documents in splits.items():
        found[name] = []
        for doc, document in enumerate(d for d in documents if d.text):
            gold = sorted(document.entities or (), key=lambda e: (e.start, -e.end))
            whole = gold if name == "train" else ()
            for start, end in windows(document.text, lexicon, max_chars, max_tokens, whole):
                text, places = document.text[start:end], list(range(end - start))
                words = words_in(text, lexicon)
                spelled = [text[head : tail + 1] for head, tail in words]
                word_ids = [ids.setdefault(word, len(vocabulary) + len(ids)) for word in spelled]
                own = [
                    {"start": e.start - start, "end": e.end - start, "label": e.label}
                    for e in gold
                    if start <= e.start < end
                ]
                labelled = document.entities is not None
                row = {
                    "text": text,
                    "token_ids": [character_id(c, vocabulary) for c in text] + word_ids,
                    "head": places + [head for head, _ in words],
                    "tail": places + [tail for _, tail in words],
                    "n_chars": len(text),
                    "label_ids": tags(start, end, gold) if labelled else None,
                    "entities": own if labelled else None,
                    "doc": doc,
                    "offset": start,
                }
                found[name].append(row)
    return found, list(ids)


def character_id(character, vocabulary):
    narrow = chr(ord(character) - 0xFEE0) if "！" <= character <= "～" else character
    forms = (character, character.lower(), narrow, narrow.lower(), "[UNK]")
    return next(vocabulary.index(form) for form in forms if form in vocabulary)
