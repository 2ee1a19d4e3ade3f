"""Renders cohort.html, a self-contained page that holds the cohort's rows as JSON."""

import os
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

from lvmesh.measurements.catalogue import MEASURES
from lvmesh.measurements.definitions import Measure
from lvmesh.outputs.file_names import REPORT, THUMBNAIL
from lvmesh.outputs.table import Sheet
from lvmesh.report.templates import get_environment
from lvmesh.tables.reading import Cohort
from lvmesh.tables.rows import COLUMNS, PROVENANCE_COLUMNS, Row, transpose_rows

SECONDARY_STATUS_NAMES = {
    prefix: prefix if prefix == "tracking" else prefix.upper()
    for prefix in (column.removesuffix("_status") for column in COLUMNS if column.endswith("_status"))
}
"""By column prefix, the short names of the parts that have a status besides the study's."""
_TEXT_COLUMNS = [column for column in COLUMNS if column not in MEASURES and column not in PROVENANCE_COLUMNS]


def list_interval_columns(measure: Measure) -> list[str]:
    """The columns of the lower and upper bound of the 90 % interval of `measure`; empty if it has none."""
    return [
        column for column, item in MEASURES.items() if item.path.rpartition(".")[0] == measure.interval_path
    ]


def render_page(cohort: Cohort, group_sheets: Sequence[Sheet], methods: str, downloads: Sequence[str]) -> str:
    """`group_sheets` are those of the means and of the medians, or empty."""
    rows = cohort.rows
    cells = transpose_rows(rows, COLUMNS)
    available = [item for item in MEASURES.values() if cells[item.column].count(None) < len(rows)]
    columns = [*_TEXT_COLUMNS, *(measure.column for measure in available)]
    # By column, which keeps the page of a large cohort small.
    data = {
        "columns": {name: cells[name] for name in columns} | _build_links(cohort),
        "manifestColumns": [{"name": name, "values": [row[name] for row in rows]} for name in cohort.keep],
        "measures": [
            {
                "key": measure.column,
                "name": measure.heading,
                "unit": measure.unit,
                "decimals": measure.decimals,
                "intervalKeys": list_interval_columns(measure),
            }
            for measure in available
            if measure.role != "auxiliary"
        ],
        "secondaryNames": SECONDARY_STATUS_NAMES,
        "groupBy": cohort.group_by,
    }
    template = get_environment("lvmesh.tables").get_template("cohort.html")
    return template.render(data=data, group_sheets=group_sheets, methods=methods, downloads=downloads)


def _build_links(cohort: Cohort) -> dict[str, list[Any]]:
    def build_url(row: Row, name: str, flag_name: str) -> str | None:
        listing = cohort.listings.get(row["study"])
        return f"./{quote(os.fsencode(row['study']))}/{name}" if getattr(listing, flag_name, False) else None

    return {
        "report": [build_url(row, REPORT, "has_report") for row in cohort.rows],
        "thumbnail": [build_url(row, THUMBNAIL, "has_thumbnail") for row in cohort.rows],
    }
