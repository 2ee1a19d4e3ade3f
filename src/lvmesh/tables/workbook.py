"""`cohort.xlsx`. XlsxWriter writes each row once, and later workbooks copy it while it is unchanged."""

import io
from collections.abc import Collection, Mapping, Sequence, Set
from datetime import datetime
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from lvmesh.outputs.table import Sheet

MAX_COLUMN_CHARACTERS = 60
FILTER_BUTTON_CHARACTERS = 4
NUMBER_CHARACTERS = 9
_FORMATS = {
    "heading": {"bold": True, "bottom": 1, "bg_color": "#f3f5f8"},
    "below": {"bg_color": "#dbe9fb", "num_format": 'General" ▼"'},
    "above": {"bg_color": "#fde3e3", "num_format": 'General" ▲"'},
}
_FIRST_SHEET, _STYLES = "xl/worksheets/sheet1.xml", "xl/styles.xml"
_ROW_START, _ROWS_END = b'<row r="', b"</sheetData>"


def encode_xlsx(
    sheets: Sequence[Sheet], temporary_directory: Path, previous: bytes, unchanged_indices: Set[int]
) -> bytes:
    """Encode `sheets` with typed cells, so that Excel does not convert names such as 007 or 1-2.

    The first sheet's rows at `unchanged_indices` are copied from `previous`, an earlier return value.
    """
    # The last row sets the sheet's dimension, and styles are numbered in the order of their first use.
    first_marked = {mark: index for (index, _), mark in sorted(sheets[0].marks.items(), reverse=True)}
    copied_indices = unchanged_indices - {len(sheets[0].rows) - 1, *first_marked.values()}
    members = _write_members(sheets, temporary_directory, copied_indices)
    if copied_indices:
        old_members = _read_members(io.BytesIO(previous))
        if old_members[_STYLES] != members[_STYLES]:
            return encode_xlsx(sheets, temporary_directory, b"", set())
        members[_FIRST_SHEET] = _merge_rows(members[_FIRST_SHEET], old_members[_FIRST_SHEET], copied_indices)
    content = io.BytesIO()
    with ZipFile(content, "w") as archive:
        for name, member in members.items():
            archive.writestr(ZipInfo(name), member, ZIP_DEFLATED, compresslevel=1)
    return content.getvalue()


def _write_members(
    sheets: Sequence[Sheet], temporary_directory: Path, omitted_indices: Collection[int]
) -> dict[str, bytes]:
    """Return the files of a workbook whose first sheet lacks the rows at `omitted_indices`."""
    import xlsxwriter

    content = io.BytesIO()
    # In this mode each row holds its own strings, so it does not depend on any other row.
    with xlsxwriter.Workbook(content, {"constant_memory": True, "tmpdir": temporary_directory}) as workbook:
        # A fixed creation date makes the file reproducible.
        workbook.set_properties({"author": "lvmesh", "created": datetime(2000, 1, 1)})
        formats = {name: workbook.add_format(properties) for name, properties in _FORMATS.items()}
        for sheet in sheets:
            worksheet = workbook.add_worksheet(sheet.name)
            _write_cells(worksheet, sheet, formats, omitted_indices if sheet is sheets[0] else ())
            _set_layout(worksheet, sheet)
    return _read_members(content)


def _read_members(content: io.BytesIO) -> dict[str, bytes]:
    with ZipFile(content) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def _merge_rows(sheet_xml: bytes, old_sheet_xml: bytes, copied_indices: Set[int]) -> bytes:
    """Insert the rows at `copied_indices` of `old_sheet_xml` into `sheet_xml`. No row may be empty."""
    (body, tail), (old_body, _) = sheet_xml.split(_ROWS_END), old_sheet_xml.split(_ROWS_END)
    head, header, *new_rows = body.split(_ROW_START)
    old_rows, remaining = old_body.split(_ROW_START)[2:], iter(new_rows)
    rows = [
        old_rows[index] if index in copied_indices else next(remaining)
        for index in range(len(new_rows) + len(copied_indices))
    ]
    return _ROW_START.join([head, header, *rows]) + _ROWS_END + tail


def _write_cells(
    worksheet: Any, sheet: Sheet, formats: Mapping[str, Any], omitted_indices: Collection[int]
) -> None:
    for column, name in enumerate(sheet.columns):
        worksheet.write_string(0, column, name, formats["heading"])
    for index, values in enumerate(sheet.rows):
        for column, value in enumerate(() if index in omitted_indices else values):
            if value is None:
                continue
            if isinstance(value, bool):
                worksheet.write_boolean(index + 1, column, value)
            elif isinstance(value, (int, float)):
                mark = sheet.marks.get((index, sheet.columns[column]), "")
                worksheet.write_number(index + 1, column, value, formats.get(mark))
            elif value:
                worksheet.write_string(index + 1, column, value.encode(errors="replace").decode())


def _set_layout(worksheet: Any, sheet: Sheet) -> None:
    for column, (name, *values) in enumerate(zip(sheet.columns, *sheet.rows, strict=True)):
        widths = [len(value) + 1 for value in values if type(value) is str]
        width = max(NUMBER_CHARACTERS, len(name) + FILTER_BUTTON_CHARACTERS, *widths)
        worksheet.set_column(column, column, min(width, MAX_COLUMN_CHARACTERS))
    worksheet.freeze_panes(1, 1)
    if sheet.filtered:
        worksheet.autofilter(0, 0, len(sheet.rows), len(sheet.columns) - 1)
