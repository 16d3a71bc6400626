"""Public corpora load with no options, and with their published counts."""

import pytest

from lattice import read_corpus
from lattice.corpus.discovery.splits import find_splits
from lattice.corpus.mentions import align
from tests.corpus.forms import built, mentions

# Documents, characters where they are published, and entities. An entity that opens with a
# continuing tag is one more than the published count of opening tags, and CMeEE's train counts
# two empty spans. uner's characters are those of its `# text` comments, less the few spaces,
# as in `10 °C`, that its rows do not show.
COUNTS = {
    "resume/train.char.bmes": (3821, 124_099, 13_438 + 2),
    "resume/dev.char.bmes": (463, 13_890, 1497),
    "resume/test.char.bmes": (477, 15_100, 1630),
    "weibo/weiboNER_2nd_conll.dev": (270, None, 389),
    "weibo/weiboNER_2nd_conll.test": (270, None, 414 + 4),
    "cluener/train.json": (10_748, 401_764, 23_971),
    "cluener/dev.json": (1343, 50_260, 3072),
    "cmeee/train.txt": (15_000, 812_295, 61_796 - 2),
    "cmeee/dev.txt": (5000, 270_417, 20_300),
    "queries/train.bio": (1097, 8635, 1264),
    "queries/dev.bio": (400, 3104, 475),
    "queries/test.bio": (798, 6107, 918),
    "uner/train.iob2": (3997, 156_575 - 5, 6118),
    "uner/dev.iob2": (500, 20_022 - 2, 753),
    "formats/brat": (30, 10_637, 618),
    "formats/boson.txt": (100, None, 942),
    "formats/msra-chunks.txt": (300, None, 756),
    "raw/weibo.txt.gz": (23_478, 1_000_012, 0),
    "raw/news.txt.gz": (17_706, 906_372, 0),
    "raw/medical.txt.gz": (8290, 419_003, 0),
    "raw/wikipedia.txt.gz": (12_836, 563_133, 0),
    "raw/queries.txt.gz": (2560, 21_976, 0),
    "formats/dashes-underscores.txt": (20, None, 156),
    "formats/ccks2020-task8.zip": (400, 61_118, 3161),
    "formats/uer-train.tsv": (1000, 47_280, 1670),
    "formats/uer-dev.tsv": (50, 2495, 97),
    "formats/msra-test.bio": (3442, 172_601, 6190),
    "formats/doccano-labels.jsonl": (20, 361, 33),
    "formats/doccano-entities.jsonl": (50, 934, 161),
    "formats/lebert-dev.json": (270, None, 389),
}


@pytest.mark.parametrize("name", COUNTS)
def test_counts(real_data, name):
    documents, characters, entities = COUNTS[name]
    reading = built(real_data / name, 50_000)[1]
    assert (reading.documents, reading.entities) == (documents, entities)
    assert characters in (None, reading.characters)


def test_weibo_reads_as_lebert_has_it(real_data):
    *lebert, empty = read_corpus(real_data / "formats/lebert-dev.json")
    assert (lebert, empty.text) == (built(real_data / "weibo/weiboNER_2nd_conll.dev")[0], "")


def test_white_space_as_tokens(real_data):
    text = "".join(d.text for d in read_corpus(real_data / "formats/dashes-underscores.txt"))
    assert [text.count(character) for character in " \r\n"] == [28, 1, 1]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("weibo", {"train": (1350, True), "dev": (270, True), "test": (270, True)}),
        ("uner", {"train": (3997, True), "dev": (500, True), "test": (500, True)}),
        ("formats/ccks2020-task8.zip", {"train": (400, True)}),
    ],
)
def test_splits(real_data, name, expected):
    readings = {split: built(s)[1] for split, (s,) in find_splits([real_data / name]).items()}
    assert {split: (r.documents, r.labelled) for split, r in readings.items()} == expected


@pytest.mark.parametrize(
    ("name", "least"),
    [("cluener/dev.json", 99.5), ("cmeee/dev.txt", 98.5), ("resume/train.char.bmes", 99.9)],
)
def test_mentions_in_text_order_recover_the_gold(real_data, name, least):
    right = total = 0
    for document in read_corpus(real_data / name):
        placed = align(document.text, mentions(document)).entities
        right += len({*placed} & {*document.entities})
        total += len(placed) + len(document.entities)
    assert 200 * right / total >= least
