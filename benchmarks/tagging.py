"""Strings to entities on one thread: exported models beside python-crfsuite and spaCy; and
`lattice predict` on a large file beside the Python call."""

import argparse
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import numba  # noqa: F401 - a tagger then uses its kernels at once, as a long job comes to
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

import lattice
from benchmarks import peers
from benchmarks.measure import LATTICE, rounded, row, run, take_turns
from benchmarks.work import CORPORA, Work, add_model_option

TITLES = {"cluener": "CLUENER", "resume": "Resume", "uner": "UNER"}
GENERAL = Path(lattice.__file__).with_name("general")
TURNS, TURN_SECONDS, SINGLE_TEXTS = 5, 0.6, 200
FILE_CHARACTERS = 12_000_000

Points = dict[str, tuple[float, float | None]]  # each tagger's characters a second, and its F1


def add_options(parser: argparse.ArgumentParser) -> None:
    add_model_option(parser, "a trained or exported model. With none, fast and flat are trained")
    peers.add_spacy_option(parser)
    parser.add_argument("--plot", type=Path, help="an image of F1 against speed to write")


def _contenders(work: Work, corpus: str) -> dict[str, peers.Contender]:
    names = work.given or [f"{corpus}/fast", f"{corpus}/flat"]
    folders = {n.split("/")[1]: work.exported(n) for n in names if n.startswith(f"{corpus}/")}
    if corpus == "uner" and GENERAL.exists():
        folders.setdefault("general", GENERAL)
    contenders = {name: peers.ours(folder) for name, folder in folders.items()}
    contenders["CRFsuite"] = peers.crfsuite(work, corpus)
    contenders["CRFsuite, with scores"] = peers.crfsuite(work, corpus, scores=True)
    if work.options.spacy:
        contenders["spaCy"] = peers.spacy_pipeline(work.options.spacy)
    return contenders


def _race(work: Work, corpus: str) -> Points:
    """In a turn, each tags as many of the test texts, over and over, as take it about as long."""
    documents, contenders = work.documents(CORPORA[corpus]["test"]), _contenders(work, corpus)
    texts, turns = [document.text for document in documents], 1 if work.quick else TURNS
    trial = texts[:50]
    warm = take_turns({name: partial(c.bulk, trial) for name, c in contenders.items()}, 2)
    counts = {name: int(len(trial) * max(TURN_SECONDS / warm[name], 1)) for name in warm}
    loads = {name: trial if work.quick else [*islice(cycle(texts), counts[name])] for name in warm}
    singles = {name: load[:SINGLE_TEXTS] for name, load in loads.items()}

    def one_by_one(name: str) -> list[object]:
        return list(map(contenders[name].one, singles[name]))

    bulk = take_turns({n: partial(c.bulk, loads[n]) for n, c in contenders.items()}, turns)
    single = take_turns({name: partial(one_by_one, name) for name in contenders}, turns)
    rates = {name: sum(map(len, loads[name])) / bulk[name] for name in contenders}
    points = {}
    for name, contender in contenders.items():
        f1 = None if name == "spaCy" and corpus != "uner" else contender.f1(documents)
        points[name] = rates[name], f1
        cells = {
            "Corpus": TITLES[corpus],
            "Tagger": name,
            "F1": "other labels" if f1 is None else f"{f1:.2f}",
            "Characters a second": rounded(rates[name]),
            "Times CRFsuite's": rounded(rates[name] / rates["CRFsuite"]),
            "One sentence": rounded(single[name] / len(singles[name]) * 1e6, " µs"),
            "Size": rounded(contender.megabytes(), " MB"),
        }
        row(cells)
    return points


def plot(corpora: dict[str, Points], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(3.6 * len(corpora), 3.4), dpi=150, layout="constrained")
    panels = figure.subplots(1, len(corpora), sharex=True, squeeze=False)[0]
    for axes, (corpus, points) in zip(panels, corpora.items(), strict=True):
        for name, (rate, f1) in points.items():
            if f1 is not None and "with scores" not in name:
                colour = "#666666" if name in ("CRFsuite", "spaCy") else "#0b62b0"
                axes.plot(rate, f1, "o", color=colour)
                label = {"textcoords": "offset points", "ha": "center", "color": colour}
                axes.annotate(name, (rate, f1), (0, 7), **label)
        axes.set(title=TITLES[corpus], xscale="log")
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.tick_params(which="minor", labelbottom=False)
        axes.margins(0.2)
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("F1")
    figure.supxlabel("Characters a second, on one thread", size="medium")
    figure.savefig(path)


def recipes(work: Work) -> None:
    points = {corpus: _race(work, corpus) for corpus in TITLES}
    if work.options.plot:
        plot(points, work.options.plot)


def files(work: Work) -> None:
    """CLUENER's `fast`. A command's time includes its start, reading and writing."""
    model, texts = work.exported("cluener/fast"), work.texts("cluener", "train")
    copies = 1 if work.quick else FILE_CHARACTERS // sum(map(len, texts))
    characters, tagger = copies * sum(map(len, texts)), lattice.Tagger.load(model)
    python = take_turns({"call": partial(tagger, texts)}, 5)["call"] * copies

    def report(job: str, seconds: float, against: str, theirs: float) -> None:
        rate = {"Characters a second": rounded(characters / seconds), "Against": against}
        row({f"{characters:,} characters": job, **rate, "Ratio": f"{theirs / seconds:.2f}"})

    report("the Python call", python, "", python)
    with work.scratch() as name:
        folder, table = Path(name), pa.table({"id": range(len(texts)), "text": texts})
        (folder / "in.txt").write_text("".join(f"{text}\n" for text in texts) * copies, "utf-8")
        pa.csv.write_csv(pa.concat_tables([table] * copies), folder / "in.csv")
        pa.parquet.write_table(pa.concat_tables([table] * copies), folder / "in.parquet")

        def predict(source: str, result: str, *options: str) -> float:
            files = folder / f"in.{source}", "-o", folder / result
            return run(*LATTICE, "predict", model, *files, *options).seconds

        report("text to JSON", one := predict("txt", "1.jsonl"), "the Python call", python)
        report("with `--jobs 2`", predict("txt", "2.jsonl", "--jobs=2"), "one job", one)
        assert (folder / "1.jsonl").read_bytes() == (folder / "2.jsonl").read_bytes()
        report("CSV to CSV", predict("csv", "1.csv"), "the Python call", python)
        report("Parquet to Parquet", predict("parquet", "1.parquet"), "the Python call", python)


PARTS = {"recipes": recipes, "files": files}
