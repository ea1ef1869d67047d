"""The visible sheets of a workbook as rows of cells."""

import re
import zipfile
import zlib
from pathlib import Path
from typing import Any

import python_calamine as calamine

from coatt_jax.errors import UserError

# A sheet is read as a full grid, so one stray cell far from the others can exhaust the memory.
MAX_SHEET_CELLS = 100_000_000


def read_sheets(path: Path, max_bytes: int) -> dict[str, list[list[Any]]]:
    try:
        _check_size(path, max_bytes)
        with calamine.CalamineWorkbook.from_path(path) as book:
            return {
                sheet.name: _rows(book.get_sheet_by_name(sheet.name, load_merged_cells=True))
                for sheet in book.sheets_metadata
                if sheet.visible == calamine.SheetVisibleEnum.Visible
                and sheet.typ == calamine.SheetTypeEnum.WorkSheet
            }
    except (zipfile.BadZipFile, zlib.error, calamine.CalamineError) as error:
        raise UserError(
            f"{path} is damaged, has a password or is no xlsx workbook ({error}). Save it again."
        ) from error


def _check_size(path: Path, max_bytes: int) -> None:
    with zipfile.ZipFile(path) as archive:
        parts = [part for part in archive.infolist() if part.filename.endswith(".xml")]
        if sum(part.file_size for part in parts) > max_bytes:
            raise UserError(f"{path} unpacks to over {max_bytes / 1e6:.0f} MB. Save it as CSV.")
        for part in parts:
            with archive.open(part) as file:
                last = re.search(rb'dimension ref="\w+:([A-Z]+)(\d+)"', file.read(4096))
            if last:
                columns = sum((c - ord("A") + 1) * 26**i for i, c in enumerate(last[1][::-1]))
                if columns * int(last[2]) > MAX_SHEET_CELLS:
                    raise UserError(
                        f"{path}: a sheet reaches cell {(last[1] + last[2]).decode()}, and may "
                        f"span {MAX_SHEET_CELLS:,} cells. Delete the unused rows and columns."
                    )


def _rows(sheet: calamine.CalamineSheet) -> list[list[Any]]:
    """A cell merged down several rows, such as a photo with three questions, counts in each."""
    rows = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    return rows
