"""Tables on disk, and results to write."""

import csv
import io

import xlsxwriter
from python_calamine import load_workbook

from lattice import read_corpus
from lattice.corpus.writers import Output, Result, write_results
from lattice.tagging.predictions import PredictedEntity

LABELS = ("LOC", "PER")
AWKWARD = [
    *("=1+1", "-1+1", "-好", "@兰州", "'=A1", "\t=A1", "'-5", "+8613800138000", "-5", "-", "007"),
    *(
        "1E5",
        " 两头 ",
        "第一行\r\n第二行",
        '"引号",',
        "<r>好</r>",
        "_x0041_",
        "\x01",
        "http://兰州",
    ),
    *("{=A1}", "😀", "a\tb\n" * 300, '{"text": "好"}'),
]


def save_table(path, *tables, delimiter=None, encoding="utf-8"):
    """Each table is a list of rows, or a text file's content."""
    if path.suffix == ".xlsx":
        with xlsxwriter.Workbook(path, {"default_date_format": "yyyy/m/d"}) as book:
            for rows in tables:
                sheet = book.add_worksheet()
                for number, row in enumerate(rows):
                    sheet.write_row(number, 0, row)
        return path
    [rows] = tables
    if not isinstance(rows, str):
        delimiter = delimiter or ("\t" if path.suffix == ".tsv" else ",")
        csv.writer(text := io.StringIO(), delimiter=delimiter).writerows(rows)
        rows = text.getvalue()
    path.write_bytes(rows.encode(encoding))
    return path


def rows_of(path):
    """The cells of a CSV file, or of a workbook's first sheet."""
    if path.suffix == ".xlsx":
        return load_workbook(path).get_sheet_by_index(0).to_python()
    lines = io.StringIO(path.read_bytes().decode("utf-8-sig"), newline="")
    return list(csv.reader(lines, delimiter="\t" if path.suffix == ".tsv" else ","))


def result(document, *spans, score=None, **link):
    text = document.text
    entities = [PredictedEntity(a, b, label, text[a:b], 0.9, **link) for a, b, label in spans]
    return Result(document, entities, score)


def found(document, word="兰州", label="LOC"):
    """The result of a model that knows one word."""
    starts = [i for i in range(len(document.text)) if document.text.startswith(word, i)]
    return result(document, *((i, i + len(word), label) for i in starts))


def written(path, *parts, labels=LABELS, **options):
    write_results(parts, path, Output.choose(path, **options), labels)
    return path


def tagged(source, path, text_column=None, **options):
    documents = read_corpus(source, text_column=text_column)
    return written(path, *([found(document)] for document in documents), **options)


def spans_of(path, **options):
    documents = read_corpus(path, **options)
    return [(d.text, [(e.start, e.end, e.label) for e in d.entities]) for d in documents]
