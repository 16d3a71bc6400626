"""The main table of docs/performance.md. Run it on an idle machine."""

import argparse
import compileall
import itertools
import json
import os
import subprocess
import sys
import zlib
from pathlib import Path

import lattice
from benchmarks import matching, training
from benchmarks.measure import HEADER, LATTICE, input_path, row, scratch, whole_process

HERE = Path(__file__).resolve().parents[1]
RELEASE = "8f3efa4"  # 0.1.0
GENSIM = """
import sys, time, gensim
start = time.perf_counter()
gensim.models.KeyedVectors.load_word2vec_format(sys.argv[1], limit=int(sys.argv[2]))
open(sys.argv[3], "w").write(str(time.perf_counter() - start))
"""


class Release:
    """The commands of one checkout, each as a whole process."""

    def __init__(self, checkout: Path, folder: Path) -> None:
        roots = [checkout / name for name in ("lattice", "train", "cli")]
        for root in roots:  # as installing a wheel does
            compileall.compile_dir(root, quiet=1)
        self._folder, self._runs = folder, itertools.count()
        self._env = {"PYTHONPATH": os.pathsep.join(map(str, roots))}
        folder.mkdir()

    def run(self, *arguments: object) -> tuple[float, Path]:
        """A command's seconds with an empty lexicon cache, and the folder that it wrote."""
        output = self._folder / str(next(self._runs))
        env = self._env | {"LATTICE_CACHE": output.with_suffix(".cache")}
        return whole_process([*LATTICE, *arguments, "-o", output], env)[0], output

    def epoch(self, dataset: Path) -> float:
        """The second epoch of `flat`, with its dev score. The first also loads the kernels."""
        _, model = self.run("train", dataset, "--epochs=2", "--device=cpu")
        return json.loads((model / "metrics.jsonl").read_bytes().splitlines()[-1])["seconds"]


def cold_build(now: Release, folder: Path, words: int) -> Path:
    """gensim loads the first `words`, and its time is scaled up. Returns the dataset."""
    vectors, resume = input_path("LATTICE_VECTORS"), input_path("LATTICE_DATA") / "resume"
    with vectors.open("rb") as file:
        total = int(file.readline().split()[0])
        while file.read(1 << 24):  # into the system's page cache
            pass
    whole_process([sys.executable, "-c", GENSIM, vectors, words, folder / "seconds"])
    theirs = float((folder / "seconds").read_text()) * total / min(words, total)
    # The better of two, since the first build after an install also compiles the parser.
    ours, dataset = min(now.run("build", "--gaz", vectors, resume) for _ in range(2))
    row("A cold build of Resume", ours, "gensim loading the vectors", theirs)
    return dataset


def relabelled(folder: Path, labels: int, every: int) -> Path:
    """Every so many of Resume's sentences, with each entity's label drawn from its text."""
    (folder := folder / f"labels-{labels}").mkdir()
    seen = set()
    for split in ("train", "dev"):
        source = input_path("LATTICE_DATA") / "resume" / f"{split}.char.bmes"
        with (folder / f"{split}.jsonl").open("w") as file:
            for document in itertools.islice(lattice.read_corpus(source), 0, None, every):
                entities = []
                for each in document.entities:
                    label = zlib.crc32(document.text[each.start : each.end].encode()) % labels
                    seen.add(label := len(seen) if len(seen) < labels else label)
                    entities.append([each.start, each.end, f"L{label}"])
                print(json.dumps({"text": document.text, "label": entities}), file=file)
    return folder


def unpacked_release(folder: Path) -> Path:
    archive = subprocess.check_output(["git", "-C", HERE, "archive", RELEASE])
    folder.mkdir()
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="smaller samples: under four minutes")
    parser.add_argument("--release", type=Path, help="a checkout of 0.1.0; by default from git")
    args = parser.parse_args()
    with scratch() as name:
        folder = Path(name)
        now = Release(HERE, folder / "now")
        old = Release(args.release or unpacked_release(folder / "release"), folder / "old")
        print(HEADER)
        dataset = cold_build(now, folder, 10_000 if args.quick else 100_000)
        lexicon = dataset / "lexicon"
        matching.compare(lattice.Lexicon.open(lexicon), only="daachorse")

        _, shared = old.run("build", "--gaz", lexicon, input_path("LATTICE_DATA") / "resume")
        row("A Resume epoch of `flat`", now.epoch(shared), "0.1.0", old.epoch(shared))
        training.epoch(lattice.Dataset(dataset), 6 if args.quick else 48)

        corpora = (relabelled(folder, labels, 6 if args.quick else 1) for labels in (200, 5))
        many, few = (now.epoch(now.run("build", "--gaz", lexicon, each)[1]) for each in corpora)
        row("An epoch of `flat` with 200 labels", many, "the same with 5 labels", few)


if __name__ == "__main__":
    main()
