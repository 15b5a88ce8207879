import numpy as np
import pandas as pd
import pytest

from localize import read_scans
from scenes import InputError
from scenes.tables.writer import write_table

CLEAN = pd.DataFrame({"x": [1200.5, 3.0], "rssi:Café": [-50.5, np.nan], "range:b": [2.25, 4.0]})


@pytest.mark.parametrize(
    "text",
    [
        "x;rssi:Café;range:b\n1.200,5;-50,5;2,25\n3;;4\n",
        "x;rssi:Café;range:b\n1\u00a0200,5;\u221250,5;2,25\n3;n/a;4\n;;\n",
        'Survey\n\nx,rssi:Café,range:b\n"1,200.5",-50.5,2.25\n\n3,,4\n',
        "X (m),RSSI:Café (dBm),range:b [m]\n1200.5,-50.5,2.25\n3,,4\n",
        "x,rssi:Café,range:b\nm,(dBm),m\n1200.5 m,-50.5dBm,2.25 m\n3 m,,4 m\n",
        "```\nx\trssi:Café\trange:b\n1200.5\t-50.5\t2.25\n\uff13\t\t4\n```\n",
    ],
)
def test_tables_as_people_type_them(tmp_path, text):
    (tmp_path / "scans.csv").write_text(text, encoding="utf-8")
    pd.testing.assert_frame_equal(read_scans(tmp_path / "scans.csv"), CLEAN)


@pytest.mark.parametrize("cell", ["2250 mm", "7.5 ns", '"2,250"'])
def test_another_unit_or_an_ambiguous_comma_is_refused(tmp_path, cell):
    (tmp_path / "scans.csv").write_text(f"range:b\n1\n{cell}\n")
    with pytest.raises(InputError, match=r"line 3: .*range:b"):
        read_scans(tmp_path / "scans.csv")


def test_a_scan_that_heard_nothing_keeps_its_row(tmp_path):
    (tmp_path / "scans.csv").write_text("rssi:a,rssi:b\n-50,-60\n,\n\n-55,\n,\n")
    assert read_scans(tmp_path / "scans.csv").count(axis=1).tolist() == [2, 0, 1, 0]


def test_a_workbook_with_a_cover_sheet_and_a_title(tmp_path):
    with pd.ExcelWriter(tmp_path / "scans.xlsx") as book:
        pd.DataFrame({"About": ["Monday"]}).to_excel(book, sheet_name="Cover", index=False)
        CLEAN.to_excel(book, sheet_name="Scans", index=False, startrow=2, startcol=1)
    pd.testing.assert_frame_equal(read_scans(tmp_path / "scans.xlsx"), CLEAN)


def test_a_written_workbook_reads_back_and_holds_no_formula(tmp_path):
    table = CLEAN.assign(note=["=1+1", "plain"], lon=[-3.123456789, 0.0])
    write_table(table, tmp_path / "out.xlsx")
    pd.testing.assert_frame_equal(read_scans(tmp_path / "out.xlsx"), table, check_dtype=False, rtol=1e-12)


def test_a_damaged_workbook_is_named(tmp_path):
    (tmp_path / "scans.xlsx").write_text("x,y\n1,2\n")
    with pytest.raises(InputError, match=r"scans\.xlsx: is not an Excel workbook"):
        read_scans(tmp_path / "scans.xlsx")
