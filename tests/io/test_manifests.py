"""A record is read against its schema, and a fault is named by its key."""

import pytest
from msgspec import Struct

from lattice import LatticeError
from lattice.io.manifests import FileName, FolderFormat, Positive

THING = FolderFormat("thing", "thing.json", 1, frozenset(), "make")
SOUND = {"settings": {"size": 3}, "sha256": {"a.bin": "00"}}


class Settings(Struct, forbid_unknown_fields=True):
    size: Positive


class Record(Struct):
    settings: Settings
    sha256: dict[FileName, str]


def test_a_sound_record(tmp_path):
    THING.write(tmp_path, SOUND | {"remark": "for people"})
    assert THING.load(tmp_path, Record) == Record(Settings(3), {"a.bin": "00"})


@pytest.mark.parametrize(
    ("change", "said"),
    [
        *[({"settings": {"size": n}}, "damaged .settings.size is wrong") for n in (0, "3", None)],
        ({"settings": "\udcb2"}, "damaged"),
        ({"settings": {}}, "damaged .settings.size is missing"),
        *[
            ({"sha256": {name: ""}}, "damaged .sha256 is wrong")
            for name in ("../a", "/a", "..", "C:a", "a\\b", "a\n", "")
        ],
        ({"settings": {"size": 3, "new": 1}}, "(?s)settings.new.*Upgrade"),
    ],
)
def test_a_fault_is_named(change, said, tmp_path):
    THING.write(tmp_path, SOUND | change)
    with pytest.raises(LatticeError, match=said):
        THING.load(tmp_path, Record)
