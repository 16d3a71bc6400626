"""Small documents over few characters, so that words, marks and entities often collide."""

from hypothesis import strategies as st

from lattice import Document, Entity

WORDS = ["山水", "山水人", "水人", "人人", "人人人", "山", "水，山", "山水人山水", "A山", "😀山"]
CHARACTERS = "山山山水水水人人人A😀，。”. "


@st.composite
def documents(draw, labels=("LOC", "PER", "ORG")):
    text = draw(st.text(st.sampled_from(CHARACTERS), max_size=30))
    if not text:
        return Document(text, ())
    places = st.tuples(st.integers(0, len(text) - 1), st.integers(1, 7))
    spans = {(start, min(start + n, len(text))) for start, n in draw(st.lists(places, max_size=4))}
    entities = (Entity(*span, draw(st.sampled_from(labels))) for span in sorted(spans))
    return Document(text, tuple(sorted(entities, key=lambda e: (e.start, -e.end))))
