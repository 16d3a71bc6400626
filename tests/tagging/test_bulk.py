"""`predict` on many workers, and on a folder: the output is always one process's."""

import gzip
import json
import shutil
from contextlib import nullcontext
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lattice import LatticeError, progress
from lattice.tagging.bulk import predict
from tests.dataset.clusters import cluster, killing
from tests.dataset.folders import contents, names

STORED = Path(__file__).parents[1] / "stored"
EXPORT = STORED / "v2" / "exported"
FILES = 12


def lines(count, name=""):
    return "".join(f"{name}李白第{n}次在北京住了好几年。\n" for n in range(count))


@pytest.fixture
def terms(tmp_path):
    (tmp_path / "terms.csv").write_text("李白,PER\n北京,LOC\n", "utf-8")
    return tmp_path / "terms.csv"


@pytest.fixture
def texts(tmp_path):
    (tmp_path / "texts").mkdir()
    for number in range(FILES):
        (tmp_path / "texts" / f"{number:02d}.txt").write_text(lines(3, number), "utf-8")
    return tmp_path / "texts"


def results(folder):
    return {name: data for name, data in contents(folder).items() if not name.startswith(".")}


def identities(folder):
    return {
        path.name: (path.stat().st_ino, path.stat().st_mtime_ns) for path in folder.glob("[!.]*")
    }


def test_two_jobs_write_what_one_does(texts, tmp_path):
    table = pa.table({"id": range(2_000), "text": lines(2_000).split()})
    pq.write_table(table, texts / "large.parquet", row_group_size=500)
    for jobs in (1, 2):
        predict(EXPORT, texts, tmp_path / f"{jobs}", output_format="parquet", jobs=jobs)
    assert results(tmp_path / "2") == results(tmp_path / "1")
    assert len(results(tmp_path / "2")) == FILES + 1
    assert pq.read_table(tmp_path / "2" / "large.parquet").select(["id", "text"]) == table


def test_one_large_file_keeps_its_order_and_a_bad_record_its_line(terms, run, tmp_path):
    records = "".join(f'{{"text": "{text}"}}\n' for text in lines(12_000).split())
    (source := tmp_path / "in.jsonl").write_text(records, "utf-8")
    assert run("predict", terms, source, "--jobs=2").stdout == run("predict", terms, source).stdout
    source.write_text(records + '{"text": 1}\n', "utf-8")
    refused = run("predict", terms, source, "--jobs=2", "-o", tmp_path / "out.csv", code=1)
    assert "in.jsonl, line 12001" in refused.output
    assert names(tmp_path) == ["in.jsonl", "terms.csv"]


def test_each_file_has_its_own_result(terms, run, tmp_path):
    (source := tmp_path / "in" / "deep").mkdir(parents=True)
    (source / "a.txt").write_text("李白\n", "utf-8")
    (source / "a.jsonl").write_text('{"text": "北京", "entities": []}\n', "utf-8")
    (source / "b.txt.gz").write_bytes(gzip.compress("好\n".encode()))
    (source / "_SUCCESS").touch()
    for _ in range(2):  # the results lie inside the folder, and are not tagged in their turn
        run("predict", terms, tmp_path / "in", "-o", tmp_path / "in" / "out")
    found = {n: json.loads(data)["text"] for n, data in results(tmp_path / "in" / "out").items()}
    assert found == {"deep/a.jsonl": "北京", "deep/a.txt.jsonl": "李白", "deep/b.jsonl": "好"}


def test_a_folder_gives_one_file_where_a_file_is_named(terms, texts, tmp_path):
    predict(terms, texts, tmp_path / "all.jsonl")
    predict(terms, texts, f"{tmp_path}/v1.2/")
    each = results(tmp_path / "v1.2")
    assert (tmp_path / "all.jsonl").read_bytes() == b"".join(map(each.get, sorted(each)))


def test_a_slash_names_a_folder_and_its_extension_the_format(terms, texts, tmp_path):
    predict(terms, texts, f"{tmp_path}/table.parquet/")
    assert pq.read_table(tmp_path / "table.parquet").num_rows == 3 * FILES
    with pytest.raises(LatticeError, match="only a folder of files"):
        predict(terms, texts / "00.txt", f"{tmp_path}/out/")
    (tmp_path / "mine").write_text("kept")
    with pytest.raises(LatticeError, match="a file, where a folder is needed"):
        predict(terms, texts, f"{tmp_path}/mine/", overwrite=True)
    assert names(tmp_path) == ["mine", "table.parquet", "terms.csv", "texts"]


def test_the_result_of_a_renamed_file_is_not_repeated_in_silence(terms, texts, tmp_path, caplog):
    predict(terms, texts, out := tmp_path / "out")
    (texts / "00.txt").rename(texts / "new.txt")
    predict(terms, texts, out)
    assert "whose files are gone, and which are kept: 1. One is 00.jsonl" in caplog.text
    assert (out / "00.jsonl").read_bytes() == (out / "new.jsonl").read_bytes()


def test_an_interrupted_job_does_only_what_is_left(terms, texts, tmp_path):
    predict(terms, texts, tmp_path / "expected")
    left = iter(range(4))

    def advance(_):
        if next(left, None) is None:
            raise KeyboardInterrupt

    watcher = progress.watching(lambda name, _: nullcontext(advance if "Tagging" in name else int))
    with watcher, pytest.raises(KeyboardInterrupt):
        predict(terms, texts, out := tmp_path / "out")
    assert len(finished := identities(out)) == 5
    (out / ".05.jsonl.0123abcd.partial").write_text("left by a killed worker")
    predict(terms, shutil.copytree(texts, tmp_path / "moved", copy_function=shutil.copy), out)
    assert identities(out).items() > finished.items()
    assert contents(out) == contents(tmp_path / "expected")


def test_a_changed_file_is_tagged_again_unless_its_result_was_edited(terms, texts, tmp_path):
    predict(terms, texts, out := tmp_path / "out")
    (out / "01.jsonl").write_text("corrected")
    (texts / "00.txt").write_text("北京\n", "utf-8")
    predict(terms, texts, out)
    assert json.loads((out / "00.jsonl").read_bytes())["text"] == "北京"
    (texts / "01.txt").write_text("北京\n", "utf-8")
    with pytest.raises(LatticeError, match=r"01\.jsonl: exists, and was edited"):
        predict(terms, texts, out)
    assert (out / "01.jsonl").read_text() == "corrected"


@pytest.mark.parametrize("change", ["model", "labels", "output_format", "redact"])
def test_two_models_results_are_never_mixed(terms, texts, tmp_path, change):
    predict(terms, texts, out := tmp_path / "out")
    before = contents(out)
    (texts / "00.txt").unlink()
    if change == "model":
        terms.write_text("李白,PER\n北京,GPE\n", "utf-8")
    values = {"labels": "PER", "output_format": "csv", "redact": True}
    options = {change: values[change]} if change in values else {}
    with pytest.raises(LatticeError, match="results of another model"):
        predict(terms, texts, out, **options)
    assert contents(out) == before
    predict(terms, texts, out, overwrite=True, **options)
    predict(terms, texts, tmp_path / "expected", **options)
    assert contents(out) == contents(tmp_path / "expected")


def test_the_stored_example_is_known_for_another_models(terms, texts, tmp_path):
    out = shutil.copytree(STORED / "results" / "v1", tmp_path / "out")
    with pytest.raises(LatticeError, match="results of another model"):
        predict(EXPORT, texts, out)
    record = out / ".flat-lattice-job"
    record.write_text(record.read_text().replace('"a.jsonl"', '"../terms.csv"'))
    with pytest.raises(LatticeError, match="outside the folder"):
        predict(EXPORT, texts, out, overwrite=True)


def test_a_worker_passes_on_warnings_and_names_a_bad_record(terms, texts, tmp_path, caplog):
    (texts / "odd.conll").write_text(f"北 I-LOC\n京 I-LOC\n\n{'好 O' + chr(10)}" * 8, "utf-8")
    (texts / "bad.jsonl").write_text('{"text": "a"}\n{"text": 1}\n')
    with pytest.raises(LatticeError, match=r"bad\.jsonl, line 2"):
        predict(terms, texts, tmp_path / "out", jobs=2)
    assert "odd.conll: tags that continue no entity" in caplog.text
    assert len(results(tmp_path / "out")) == FILES + 1 == len(names(tmp_path / "out")) - 1


@pytest.mark.parametrize(
    ("output", "options", "message"),
    [
        ("texts", {}, "among the files that are read"),
        ("out", {"split": "dev"}, "split= gives one result"),
        ("out.csv", {"least_sure": 3, "jobs": 2}, "in one process"),
        ("out.csv", {"jobs": 2, "scheduler": "x"}, "both given"),
    ],
)
def test_what_cannot_be_done_is_refused(terms, texts, tmp_path, output, options, message):
    with pytest.raises(LatticeError, match=message):
        predict(terms, texts, tmp_path / output, **options)
    assert names(tmp_path) == ["terms.csv", "texts"]


def test_a_cluster_that_loses_a_worker(terms, texts, tmp_path, monkeypatch):
    (texts / "large.txt").write_text(lines(8_000), "utf-8")
    predict(terms, texts, tmp_path / "expected")
    monkeypatch.chdir(tmp_path)
    with cluster(tmp_path / "cluster") as (address, (_, first, second)):
        with killing(first, "Tagging", after=2):
            predict("terms.csv", "texts", "out", scheduler=address)
        assert first.wait() != 0
        assert second.poll() is None
    assert contents(tmp_path / "out") == contents(tmp_path / "expected")
