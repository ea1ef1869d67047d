import csv
import io
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coatt_jax.datasets.tables import output
from coatt_jax.errors import UserError
from tests.datasets.tables.samples import (
    cells,
    questions,
    save,
)


def test_written_cells_stay_text():
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", "\r=1", " =1"]
    plain = ["-3", "+1.5", -1e-9, 'a,"b"\n', "猫"]
    save("a.csv", output.encode([{"=key": cell} for cell in formulas + plain]))
    with Path("a.csv").open(encoding="utf-8-sig", newline="") as file:
        written = [cell for (cell,) in csv.reader(file)]
    assert written == [f"'{cell}" for cell in ["=key", *formulas]] + [str(cell) for cell in plain]


@given(st.text("ab ,;|\"'\t\n猫", max_size=12))
def test_what_is_written_reads_back(text):
    written = output.delimited([{"image": 1, "question": f"a{text}?", "answer": f'"{text}.'}])
    found = questions(save("q.csv", written))
    assert cells(found) == [["1.jpg", f"a{text}?", f'"{text}.']]


def test_a_workbook_is_written_with_text_as_text():
    rows = [{"=a": "=1+1", "code": "007", "p": 0.5, "id": 2**60 + 1, "odd": "http://a\x01"}]
    sheet = openpyxl.load_workbook(io.BytesIO(output.encode(rows, ".XLSX"))).active
    assert [cell.value for cell in sheet[2]][:4] == ["=1+1", "007", 0.5, str(2**60 + 1)]
    assert {cell.data_type for row in sheet for cell in row} == {"s", "n"}
    with pytest.raises(UserError, match="must end in"):
        output.check_output(Path("answers.xls"))
