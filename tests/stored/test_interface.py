"""A program written against a release keeps working: its names, flags and keys are all there."""

import json
from pathlib import Path

import pytest

from tests.stored.interface import interface

RELEASES = sorted(Path(__file__).with_name("releases").glob("*.json"))


@pytest.fixture(scope="module")
def today(tmp_path_factory):
    return interface(tmp_path_factory.mktemp("interface"))


@pytest.fixture(params=RELEASES, ids=lambda path: path.stem)
def released(request):
    return json.loads(request.param.read_bytes())


def accepts_every_call(new, old):
    """Old parameters keep their place, kind and default, and new ones can be left out."""
    positional = [p for p in old if p[1].startswith("POSITIONAL")]
    added = [p for p in new if p not in old]
    return (
        new[: len(positional)] == positional
        and all(p in new for p in old)
        and all(default is not None or kind.startswith("VAR") for _, kind, default in added)
    )


def test_python_names_and_signatures(released, today):
    assert set(released["python"]) - set(today["python"]) == set()
    changed = [
        name
        for name, old in released["python"].items()
        if not accepts_every_call(today["python"][name], old)
    ]
    assert changed == []


@pytest.mark.parametrize("kind", ["flags", "keys"])
def test_flags_and_json_keys(kind, released, today):
    assert set(released[kind]) - set(today[kind]) == set()


@pytest.mark.parametrize(
    ("new", "accepted"),
    [
        (["a", "b=1"], True),
        (["a", "b=1", "c=2"], True),
        (["a", "c=2", "b=1"], False),
        (["a", "b=2"], False),
        (["a", "b=1", "c"], False),
        (["a"], False),
    ],
)
def test_the_check_notices_a_break(new, accepted):
    def parsed(names):
        return [[name[0], "POSITIONAL_OR_KEYWORD", name[2:] or None] for name in names]

    assert accepts_every_call(parsed(new), parsed(["a", "b=1"])) == accepted
