"""Mentions without offsets find their places."""

import pytest

from lattice.corpus.documents import Entity
from lattice.corpus.mentions import align


def listed(mentions):
    return [tuple(mention.split("/")) for mention in mentions.split()]


@pytest.mark.parametrize(
    ("text", "mentions", "spans"),
    [
        (
            "锦绣北苑6-6-601",
            "锦绣北苑/POI 6/HOUSE 6/UNIT 601/ROOM",
            [(0, 4, "POI"), (4, 5, "HOUSE"), (6, 7, "UNIT"), (8, 11, "ROOM")],
        ),
        ("兰州大学在兰州", "兰州大学/ORG 兰州/LOC", [(0, 4, "ORG"), (5, 7, "LOC")]),
        ("兰州大学很大", "兰州大学/ORG 兰州/LOC", [(0, 4, "ORG"), (0, 2, "LOC")]),
        (
            "兰州大学在兰州",
            "兰州大学/ORG 兰州/LOC 兰州/LOC",
            [(0, 4, "ORG"), (0, 2, "LOC"), (5, 7, "LOC")],
        ),
        ("从兰州回兰州", "兰州/LOC", [(1, 3, "LOC"), (4, 6, "LOC")]),
        ("去兰州", "兰州/LOC 兰州/LOC", [(1, 3, "LOC")]),
        ("ACTION后做CT", "CT/检查", [(8, 10, "检查")]),
        ("做CTA", "CT/检查", [(1, 3, "检查")]),
        ("哈哈哈", "哈哈/PER", [(0, 2, "PER")]),
        ("去北大", "北大/ORG 北大/LOC", [(1, 3, "ORG"), (1, 3, "LOC")]),
    ],
)
def test_mentions_are_placed(text, mentions, spans):
    assert align(text, listed(mentions)).entities == tuple(Entity(*span) for span in spans)


def test_what_is_missing_or_ambiguous_is_told():
    aligned = align("王安从兰州回兰州", listed("王安/PER 西宁/LOC 兰州/LOC /LOC"))
    assert aligned.missing == (("西宁", "LOC"), ("", "LOC"))
    assert aligned.ambiguous == (("兰州", "LOC"),)
    assert not align("从兰州回兰州", listed("兰州/LOC 兰州/LOC")).ambiguous
    assert len(align("6-6", listed("6/HOUSE 6/UNIT")).ambiguous) == 2


def test_entities_with_known_places_stay_and_take_up_room():
    aligned = align("兰州大学在兰州", listed("兰州/LOC"), [Entity(0, 4, "ORG")])
    assert aligned == ((Entity(0, 4, "ORG"), Entity(5, 7, "LOC")), (), ())
