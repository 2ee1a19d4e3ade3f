"""The tables with several rows for each study: `segments.csv` and `curves.csv`."""

import csv
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lvmesh.outputs.table import format_csv
from lvmesh.tables.curves import CURVE_COLUMNS, expand_curves
from lvmesh.tables.files import CURVES, SEGMENTS
from lvmesh.tables.listings import Listing
from lvmesh.tables.reading import Cohort, read_cohort
from lvmesh.tables.register import read_register
from lvmesh.tables.row_index import IncrementalEncoder
from lvmesh.tables.rows import SEGMENT_COLUMNS, Row

_STUDY_COLUMNS = ("status", "tracking_status", "sign_off", "same_images_as")
"""Repeated in each row, with the kept columns, so that the table can be filtered without a join."""
_CELL_TYPES = {"segment": int, "segment_name": str, "curve": str, "frame": int}
_LINE_TERMINATOR = csv.excel.lineterminator


@dataclass(frozen=True)
class LongTable:
    name: str
    columns: tuple[str, ...]
    list_lines: Callable[[Listing], list[str]]
    """Returns one study's values of `columns` as CSV lines."""

    def read_rows(self, directory: Path) -> list[Row]:
        cohort = read_cohort(directory, read_register(directory))
        types: list[Callable[[str], Any]] = [_CELL_TYPES.get(column, float) for column in self.columns]
        rows = []
        for study in cohort.rows:
            study_cells = {column: study[column] for column in (*_STUDY_COLUMNS, *cohort.keep)}
            for cells in csv.reader(self._list_study_lines(cohort, study)):
                values = (parse(cell) if cell else None for parse, cell in zip(types, cells, strict=True))
                rows.append(
                    {"study": study["study"], **dict(zip(self.columns, values, strict=True)), **study_cells}
                )
        return rows

    def encode_csv(self, cohort: Cohort, encoder: IncrementalEncoder) -> bytes:
        study_columns = [*_STUDY_COLUMNS, *cohort.keep]

        def format_study(study: Row) -> str:
            if not (lines := self._list_study_lines(cohort, study)):
                return ""
            prefix = format_csv([[study["study"]]]).removesuffix(_LINE_TERMINATOR) + ","
            suffix = "," + format_csv([[study[column] for column in study_columns]])
            return f"{prefix}{(suffix + prefix).join(lines)}{suffix}"

        return encoder.encode_csv(self.name, ["study", *self.columns, *study_columns], format_study)

    def _list_study_lines(self, cohort: Cohort, study: Row) -> list[str]:
        listing = cohort.listings.get(study["study"])
        return self.list_lines(listing) if listing else []


SEGMENT_TABLE = LongTable(SEGMENTS, SEGMENT_COLUMNS, lambda listing: listing.segments.splitlines())
CURVE_TABLE = LongTable(CURVES, CURVE_COLUMNS, lambda listing: expand_curves(listing.curves))


def segment_rows(folder: Path | str) -> list[Row]:
    """Return the current rows of `segments.csv` for the cohort in `folder`, as for a `pandas.DataFrame`."""
    return SEGMENT_TABLE.read_rows(Path(folder))


def curve_rows(folder: Path | str) -> list[Row]:
    """Return the current rows of `curves.csv` for the cohort in `folder`, as for a `pandas.DataFrame`."""
    return CURVE_TABLE.read_rows(Path(folder))
