"""Rebuild `general`, the starter model that comes with the package.

    python scripts/starter.py WORK

It reads `uner/` and `raw/wikipedia.txt.gz` in LATTICE_DATA, and the vectors in LATTICE_VECTORS.
docs/results.md says where they come from. It takes about an hour on one core.
"""

import gzip
import os
import random
import re
import sys
from collections import Counter
from pathlib import Path

import numpy as np

import lattice
import lattice_train

OUTPUT = Path(lattice.__file__).with_name("general")
LONGEST = 8  # characters in a word

# The vectors come from a web crawl, and much of that is pornography and betting. A word goes if it
# holds one of the stems. The less Wikipedia's text uses it, the farther its vector must lie from
# those of the seeds. One that is never used must share its vector with words that are.
SEEDS = "色情 成人 做爱 偷拍 无码 强奸 彩票 时时彩 开奖 赌场 娱乐城 私服 代孕 办证 癫痫病"
STEMS = (
    "[撸淫奸骚逼妓嫖裸屌屁屎尿臀赌彩肛操插舔婊贱啪]|色[情色图]|[情女]色|黄片|幼女|王八|[性做]爱|性[交欲感奴虐]|"
    "阴[茎道蒂唇毛部户]|[口群]交|射精|精液|自慰|乱伦|高潮|鸡巴|龟头|肉棒|他妈|[熟浪]女|[人换]妻|少妇|"
    "成人|无码|偷[拍情]|丝袜|开奖|[投下]注|娱乐城|百家乐|私服|代孕"
)
DOUBTFUL = "[色幼射乳奶鲍爽博]|娱乐"  # stems of words that are kept only if they are used
NEAREST = (0.24, 0.4, 0.4, 0.4, 0.4, 1.01)  # the highest cosine with a seed, by number of uses
LEAST_SHARE = 0.06

NEAR_VECTORS, STAND_INS = 1200, 20_000  # for each label
CLAUSE = re.compile("[^，。；：！？]+.?")
LONGEST_CLAUSE = 24
# A small corpus is soon learned by heart, and tables of bigrams and words would fill the package.
SETTINGS = {
    "width": 96,
    "bigram_width": 0,
    "word_width": 16,
    "input_dropout": 0.2,
    "char_dropout": 0.1,
    "weight_decay": 0.15,
    "table_dropout": 0.8,
}


def write_clean_vectors(source: Path, text: str, output: Path) -> None:
    lexicon = lattice.Lexicon.open(source)
    words = lexicon.words(np.arange(len(lexicon)))
    table, row = np.unique(lexicon.vectors(np.arange(len(words))), axis=0, return_inverse=True)
    simplified = np.array([len(word.encode("gb2312", "ignore")) == 2 * len(word) for word in words])
    chinese = simplified & [bool(re.fullmatch(f"[一-鿿]{{2,{LONGEST}}}", word)) for word in words]
    pieces = Counter(text[i : i + n] for n in range(1, LONGEST + 1) for i in range(len(text)))
    uses = np.array([pieces[word] for word in words])
    used = uses > 0

    directions = table - table.mean(0)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    seeds = directions[row[[words.index(seed) for seed in SEEDS.split()]]]
    far = (directions @ seeds.T).max(1)[row] < np.take(NEAREST, uses, mode="clip")
    share = np.bincount(row, chinese & used) / np.bincount(row, chinese).clip(min=1)
    plausible = (share[row] > LEAST_SHARE) & [not re.search(DOUBTFUL, word) for word in words]
    clean = chinese & far & (used | plausible)
    clean &= [not re.search(STEMS, word) for word in words]
    characters = (simplified | used) & [len(word) == 1 for word in words]

    kept = np.flatnonzero(clean | characters)
    values = [" ".join(f"{value:.6f}" for value in vector) for vector in table]
    with output.open("w", encoding="utf-8") as file:
        file.write(f"{len(kept)} {table.shape[1]}\n")
        file.writelines(f"{words[i]} {values[row[i]]}\n" for i in kept)


def varied_clauses(documents: list[lattice.Document], lexicon: lattice.Lexicon) -> list[str]:
    """Gold clauses with other words in their entities' places, for the teacher to judge.

    The corpus names few people and places. A stand-in is a word whose vector is near one of theirs.
    """
    words = lexicon.words(np.arange(len(lexicon)))
    table, vector = np.unique(lexicon.vectors(np.arange(len(words))), axis=0, return_inverse=True)
    chance, stand_ins = random.Random(0), {}
    for label in ("PER", "LOC", "ORG"):
        names = [d.text[e.start : e.end] for d in documents for e in d.entities if e.label == label]
        rows = lexicon.rows([name for name in names if len(name) > 1])
        cosines = (table @ table[np.unique(vector[rows[rows >= 0]])].T).max(1)
        alike = np.flatnonzero(np.isin(vector, cosines.argsort()[-NEAR_VECTORS:]))
        commonest = [words[row] for row in alike if len(words[row]) > 1][:STAND_INS]
        stand_ins[label] = chance.sample(commonest, len(commonest))

    clauses = [
        (clause, inside)
        for document in documents
        for clause in CLAUSE.finditer(document.text)
        if len(clause[0]) <= LONGEST_CLAUSE
        and (inside := [e for e in document.entities if clause.start() <= e.start < clause.end()])
    ]
    varied = []
    while clauses := [c for c in clauses if any(stand_ins[e.label] for e in c[1])]:
        for clause, inside in clauses:
            characters = list(clause[0])
            for e in reversed(inside):
                if stand_ins[e.label]:
                    place = slice(e.start - clause.start(), e.end - clause.start())
                    characters[place] = stand_ins[e.label].pop()
            if (text := "".join(characters)) != clause[0]:
                varied.append(text)
    return varied


def main(work: Path) -> None:
    data, vectors = Path(os.environ["LATTICE_DATA"]), Path(os.environ["LATTICE_VECTORS"])
    raw = data / "raw" / "wikipedia.txt.gz"
    gold = {"train": data / "uner" / "train.iob2", "dev": data / "uner" / "dev.iob2"}
    work.mkdir(parents=True, exist_ok=True)
    if not (work / "teacher").exists():
        everything = lattice.build(**gold, gaz=vectors, output=work / "teacher-data")
        lattice_train.train(everything, work / "teacher", recipe="bert-flat")

    documents = list(lattice.read_corpus(gold["train"]))
    text = "\n".join([*(d.text for d in documents), gzip.decompress(raw.read_bytes()).decode()])
    write_clean_vectors(vectors, text, work / "words.vec")
    dataset = lattice.build(**gold, gaz=work / "words.vec", output=work / "data")
    varied = work / "varied.txt"
    varied.write_text("\n".join(varied_clauses(documents, dataset.lexicon)), "utf-8")

    taught = {"teacher": work / "teacher", "unlabelled": [raw, varied], "settings": SETTINGS}
    lattice_train.train(dataset, work / "student", recipe="fast", epochs=14, **taught)
    lattice_train.export(work / "student", OUTPUT, overwrite=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
