"""Documents written out in each format, the slow and obvious way, and both ways to read them."""

import json
from functools import reduce

from hypothesis import strategies as st

from lattice.corpus.diagnostics import Reading
from lattice.corpus.documents import Document, Entity
from lattice.corpus.options import ReadOptions
from lattice.corpus.reading import read_corpus
from lattice.corpus.slices import SLICE_BYTES, slices

LETTERS = {"BIO": "BIIB", "BMES": "BMES", "BIOES": "BIES", "BILOU": "BILU"}
LABELS = ["ORG", "ORG-GOV", "test_elements", "地点"]
PLAIN = "星河公司在合肥，。Ab30O😀"
AWKWARD = PLAIN + ' \u3000\u2028\x85"#-,\\{['

CORPUS = [
    Document("星河公司在合肥。", (Entity(0, 4, "ORG"), Entity(5, 7, "LOC"))),
    Document("今天下雨", ()),
    Document("林岚去皖", (Entity(0, 2, "PER"), Entity(3, 4, "LOC"))),
]


@st.composite
def documents(draw, alphabet=AWKWARD):
    text, entities = "这", []
    runs = st.tuples(st.text(alphabet, min_size=1, max_size=4), st.sampled_from([None, *LABELS]))
    for run, label in draw(st.lists(runs, max_size=4)):
        if label:
            entities.append(Entity(len(text), len(text) + len(run), label))
        text += run
    return Document(text, tuple(entities))


def corpora(alphabet=AWKWARD):
    """A few documents, after one that makes the format plain."""
    return st.lists(documents(alphabet), max_size=5).map(lambda rest: [CORPUS[0], *rest])


def tags_of(document, scheme="BIO"):
    begin, middle, end, single = LETTERS[scheme]
    tags = ["O"] * len(document.text)
    for entity in document.entities:
        length = entity.end - entity.start
        letters = single if length == 1 else begin + middle * (length - 2) + end
        tags[entity.start : entity.end] = [f"{letter}-{entity.label}" for letter in letters]
    return tags


def entities_of(tags):
    """The slow twin of tag decoding: entities, orphaned tags and entities left open."""
    entities, orphans, closed = [], 0, 0
    is_open = False
    for at, tag in enumerate(tags):
        letter, label = tag[0], tag[2:]
        if letter in "IMEL" and is_open and entities[-1].label == label:
            entities[-1] = Entity(entities[-1].start, at + 1, label)
        elif letter != "O":
            entities.append(Entity(at, at + 1, label))
            orphans += letter in "IMEL"
        closed += letter in "ELSU"
        is_open = letter in "BIM"
    return tuple(entities), orphans, len(entities) - closed


def as_columns(corpus, scheme="BIO", separator="\t", between="\n"):
    return "".join(
        "".join(f"{c}{separator}{tag}\n" for c, tag in zip(d.text, tags_of(d, scheme), strict=True))
        + between
        for d in corpus
    )


def as_uer(corpus, scheme="BIO"):
    rows = (f"{' '.join(d.text)}\t{' '.join(tags_of(d, scheme))}\n" for d in corpus)
    return "text_a\tlabel\n" + "".join(rows)


def _cluener(d):
    label = {}
    for e in d.entities:
        places = label.setdefault(e.label, {}).setdefault(d.text[e.start : e.end], [])
        places.append([e.start, e.end - 1])
    return {"text": d.text, "label": label}


def _spans(d, *keys):
    def fields(e):
        own = d.text[e.start : e.end]
        values = {"start": e.start, "end": e.end, "label": e.label, "text": own, "score": 0.5}
        values |= {"start_offset": e.start, "end_offset": e.end, "labels": [e.label]}
        values |= {"start_pos": e.start + 1, "end_pos": e.end, "label_type": e.label}
        return {key: values[key] for key in keys}

    return list(map(fields, d.entities))


def _label_studio(d):
    result = [{"type": "labels", "value": v} for v in _spans(d, "start", "end", "text", "labels")]
    return {"data": {"text": d.text}, "annotations": [{"result": result}]}


SHAPES = {
    "cluener": _cluener,
    "doccano": lambda d: {"text": d.text, "label": [[e.start, e.end, e.label] for e in d.entities]},
    "doccano-relations": lambda d: {
        "text": d.text,
        "entities": _spans(d, "start_offset", "end_offset", "label"),
        "relations": [],
    },
    "label-studio": _label_studio,
    "label-studio-min": lambda d: {
        "text": d.text,
        "annotation_id": 1,
        **({"marks": _spans(d, "start", "end", "text", "labels")} if d.entities else {}),
    },
    "lebert": lambda d: {"text": list(d.text), "label": tags_of(d, "BIOES")},
    "ccks": lambda d: {
        "originalText": d.text,
        "entities": _spans(d, "start_pos", "end_pos", "label_type"),
    },
    "predict": lambda d: {
        "text": d.text,
        "entities": _spans(d, "start", "end", "label", "text", "score"),
    },
    "hugging-face": lambda d: {"tokens": list(d.text), "ner_tags": tags_of(d)},
}


def json_lines(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


CONTAINERS = {
    "lines": json_lines,
    "array": json.dumps,
    "pretty array": lambda records: json.dumps(records, ensure_ascii=False, indent=2),
    "pretty records": lambda records: "\n".join(json.dumps(r, indent="\t") for r in records),
    "array by line": lambda records: "[\n" + ",\n".join(map(json.dumps, records)) + "\n]",
    "wrapped": lambda records: json.dumps({"version": 1, "data": records}),
}


def built(path, size=SLICE_BYTES, **options):
    """The documents that a build sees, and the account of reading them."""
    results = [piece.read() for piece in slices(path, ReadOptions(**options), size)]
    found = [document for block, _ in results for document in block]
    whole = reduce(Reading.merge, (reading for _, reading in results))
    whole.check()
    return found, whole


def agreed(path, **options):
    """The documents of a corpus with no empty record, which every way of reading must agree on."""
    found, reading = built(path, **options)
    assert built(path, 1, **options) == (found, reading)
    assert [Document(d.text, d.entities) for d in read_corpus(path, **options)] == found
    return found


def counts(path, **options):
    return {kind: note.count for kind, note in built(path, **options)[1].notes.items()}


def mentions(document):
    return [(document.text[e.start : e.end], e.label) for e in document.entities]
