import json

from lattice import Entity
from lattice.tagging.scoring import Scorer


def test_inner_entities_lie_inside_a_longer_gold_one():
    outer = [Entity(0, 6, "A"), Entity(0, 6, "B"), Entity(5, 8, "A")]  # alike, or only crossing
    inner = [Entity(0, 2, "A"), Entity(0, 2, "B"), Entity(1, 2, "A"), Entity(6, 8, "A")]
    nested, flat = Scorer(), Scorer()
    nested.add(outer + inner, [outer[0], *inner[1:], Entity(3, 4, "A")])
    flat.add(outer, outer)
    assert "inner" not in flat.scores()
    scores = (nested + flat).scores()
    assert scores["inner"] == {"recall": 3 / 4, "gold": 4, "correct": 3}
    assert scores["outer"] == {"recall": 4 / 6, "gold": 6, "correct": 4}


def test_the_tables_and_the_page_show_both_recalls(run, tmp_path):
    gold, terms, page = (tmp_path / name for name in ("gold.jsonl", "terms.csv", "page.html"))
    labels = [[0, 4, "ORG"], [0, 2, "LOC"], [5, 7, "LOC"]]
    gold.write_text(json.dumps({"text": "兰州大学在甘肃", "label": labels}))
    terms.write_text("兰州,LOC\n甘肃,LOC\n", "utf-8")
    table = run("evaluate", terms, gold, "--html", page).stdout
    assert "(inside a longer one): 100.00% of 1" in table and "others): 50.00% of 2" in table
    assert "Inner recall</dt><dd>100.00" in page.read_text("utf-8")
    assert "inner recall (1) 100.00 outer recall (2) 50.00" in " ".join(
        run("compare", gold, terms).stdout.split()
    )
