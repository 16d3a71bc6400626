import datetime
import gzip
import pickle
import zipfile

import pytest
import xlsxwriter

from lattice.errors import LatticeError
from lattice.io import workbooks
from lattice.io.archives import members
from lattice.io.tables import delimited, workbook_tables
from lattice.io.text import Text
from lattice.io.workbooks import is_workbook

CLEAN = '工号,内容\n007,"第一行\n第二行"\n008,"他说""好"",走了;真的"\n'
CELLS = [["工号", "内容"], ["007", "第一行\n第二行"], ["008", '他说"好",走了;真的']]


def read_tables(member):
    if is_workbook(member):
        return workbook_tables(member)
    return [delimited(Text(member).blocks(), member.name)]


def read(path):
    """Each table's rows from its header on, without its empty columns."""
    found = []
    for member in members(path):
        for table in read_tables(member):
            start = next((i for i, row in enumerate(table.head) if "内容" in row.cells), 0)
            kept = table.columns(start)
            found.append([(row.line, [row.cells[i] for i in kept]) for row in table.rows(start)])
    return found


def workbook(path, *sheets, at=(0, 0)):
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy/m/d"}) as book:
        for rows in sheets:
            sheet = book.add_worksheet()
            for number, row in enumerate(rows):
                sheet.write_row(at[0] + number, at[1], row)
    return path


def separated(delimiter):
    return CLEAN.replace("号,", "号" + delimiter).replace(',"', delimiter + '"')


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("gbk"),
        CLEAN.rstrip().encode(),
        CLEAN.replace('"\n', '"\r\n').encode(),
        CLEAN.replace('"\n', '"\r').replace("容\n", "容\r").encode(),
        gzip.compress(CLEAN.encode(), mtime=0),
        separated("\t").encode("utf-16"),
        separated(";").encode(),
        f"```csv\n{CLEAN}```\n".encode(),
        separated(", ").encode(),
        ("sep=^\n" + separated("^")).encode(),
        ("三月工单, 第一批\n\n" + separated(";")).encode(),
        (",,\n," + CLEAN.replace("\n00", ",\n,,,\n,00")).encode(),
    ],
    ids=lambda content: str(len(content)),
)
def test_a_table_is_the_same_however_it_was_saved(tmp_path, content):
    (tmp_path / "a.csv").write_bytes(content)
    [rows] = read(tmp_path / "a.csv")
    assert [cells for _, cells in rows] == CELLS


def test_a_row_has_the_line_on_which_it_begins(tmp_path):
    (tmp_path / "a.csv").write_bytes(("sep=,\n\n" + CLEAN).encode())
    assert [line for line, _ in read(tmp_path / "a.csv")[0]] == [3, 4, 6]


def test_a_stray_quotation_mark_is_text_between_tabs_and_an_error_between_commas(tmp_path):
    content = 'id\t内容\n1\t"好\n2\t"走"了\n3\t来\n'
    (tmp_path / "a.tsv").write_bytes(content.encode())
    expected = [(2, ["1", '"好']), (3, ["2", '"走"了']), (4, ["3", "来"])]
    assert read(tmp_path / "a.tsv")[0][1:] == expected
    (tmp_path / "a.csv").write_bytes(content.replace("\t", ",").encode())
    with pytest.raises(LatticeError, match="line 2: a cell opens a quotation mark"):
        read(tmp_path / "a.csv")


def test_a_workbook_is_one_file_of_several_sheets_even_inside_an_archive(tmp_path):
    path = workbook(tmp_path / "a.xlsx", [["三月工单"], [], *CELLS], [], CELLS[:2], at=(1, 2))
    expected = [list(enumerate(CELLS, 4)), list(enumerate(CELLS[:2], 2))]
    assert read(path) == expected
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.write(path, "a.xlsx")
    assert read(tmp_path / "a.zip") == expected


def test_numbers_and_dates_read_as_they_are_shown(tmp_path):
    day = datetime.datetime(2024, 3, 5, 8, 30)
    path = workbook(tmp_path / "a.xlsx", [[3, 13800138000, 0.1 + 0.2, True, day.date(), day]])
    cells = pickle.loads(pickle.dumps(read(path)[0][0][1]))
    assert cells == ["3", "13800138000", "0.3", "TRUE", "2024-03-05", "2024-03-05 08:30:00"]
    assert cells[-1].value == day


def test_a_long_number_has_the_digits_that_excel_shows(tmp_path):
    path = workbook(tmp_path / "a.xlsx", [[620102198507162000, -1e20, 1e21]])
    cells = read(path)[0][0][1]
    assert cells == ["620102198507162000", "-1" + "0" * 20, "1e+21"]
    assert cells[0].value == 620102198507162000


def test_cells_with_no_value_are_counted_and_named(tmp_path, caplog):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        (hidden := book.add_worksheet("草稿")).write_formula("A1", "=NA()", value="#N/A")
        (sheet := book.add_worksheet("三月")).activate()
        hidden.hide()
        for row, value in enumerate(["好", 3, "#N/A", "", 0]):
            sheet.write(row, 0, "甲")
            sheet.write_formula(row, 1, "=C1", value=value)
    assert [cells[1] for _, cells in read(tmp_path / "a.xlsx")[0]] == ["好", "3", "", "", ""]
    [warning] = caplog.messages
    assert (
        "sheet 三月: cells that have no value, read as empty: 3 (B3: #N/A; B4: a formula" in warning
    )


def test_a_workbook_that_would_fill_the_memory_is_refused(tmp_path, monkeypatch):
    with xlsxwriter.Workbook(tmp_path / "far.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "内容")
        sheet.write("XFD1048576", "远")
    with pytest.raises(LatticeError, match=r"10,000,000 cells: .* XFD1048576"):
        read(tmp_path / "far.xlsx")
    monkeypatch.setattr(workbooks, "MAX_BYTES", 1 << 20)
    with pytest.raises(LatticeError, match="1 MiB of text"):
        read(workbook(tmp_path / "same.xlsx", [["长" * 30000]] * 20))
    with pytest.raises(LatticeError, match="1 MiB when unpacked"):
        read(workbook(tmp_path / "big.xlsx", [[f"{i}" + "长" * 30000] for i in range(20)]))


def test_a_damaged_workbook_gets_a_message(tmp_path):
    (tmp_path / "a.xls").write_bytes(b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(600))
    with pytest.raises(LatticeError, match="cannot be read as a workbook"):
        read(tmp_path / "a.xls")
