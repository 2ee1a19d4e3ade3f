"""The group statistics as workbook sheets: formatted for publication, and numeric."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple
from typing import Any

from lvmesh.formatting import format_number
from lvmesh.measurements.catalogue import MEASURES
from lvmesh.outputs.table import Sheet
from lvmesh.tables.groups import Group, Statistics

type Formatter = Callable[[Statistics, int], str]

COVARIATE_DECIMALS = 1
_TITLES = {"sex": "Sex", "age_years": "Age, years"}


def build_group_sheets(groups: Sequence[Group]) -> list[Sheet]:
    """Return the sheets of means and of medians, which have the same rows, and then the numeric sheet."""
    return [
        _build_summary_sheet(groups, "Groups", "Mean ± SD", _format_mean),
        _build_summary_sheet(groups, "Group medians", "Median (Q1 to Q3)", _format_median),
        Sheet(
            "Group statistics",
            [
                "group",
                "measure",
                "n",
                "mean",
                "sd",
                "median",
                "q1",
                "q3",
                "below_reference",
                "above_reference",
            ],
            [row for group in groups for row in _list_numeric_rows(group)],
        ),
    ]


def _build_summary_sheet(groups: Sequence[Group], name: str, heading: str, format_cell: Formatter) -> Sheet:
    def format_row(title: str, statistics: list[Statistics], decimals: int) -> list[str]:
        return [title] + [
            format_cell(item, decimals) + (f" (n = {item.count})" if item.count < group.study_count else "")
            if item.count
            else ""
            for group, item in zip(groups, statistics, strict=True)
        ]

    rows = [
        ["Studies", *(str(group.study_count) for group in groups)],
        ["Of which await review", *(str(group.unreviewed_count) for group in groups)],
    ]
    if any(group.patient_count not in (None, group.study_count) for group in groups):
        rows.append(["Distinct patients", *(str(group.patient_count) for group in groups)])
    for column, counts in groups[0].categories.items():
        for level in counts:
            cells = [_format_count(group.categories[column], level) for group in groups]
            rows.append([f"{_TITLES.get(column, column)}: {level}", *cells])
    for column in groups[0].covariates:
        statistics = [group.covariates[column] for group in groups]
        # A column of small values, such as troponin in ng/mL, needs more decimals.
        largest = max(abs(item.mean or 0) for item in statistics)
        decimals = COVARIATE_DECIMALS + sum(largest < limit for limit in (10, 1, 0.1))
        rows.append(format_row(_TITLES.get(column, column), statistics, decimals))
    for column in groups[0].measures:
        measure = MEASURES[column]
        rows.append(
            format_row(measure.title, [group.measures[column] for group in groups], measure.decimals + 1)
        )
    return Sheet(name, [heading, *(group.name for group in groups)], rows, filtered=False)


def _list_numeric_rows(group: Group) -> Iterator[list[Any]]:
    for column, counts in group.categories.items():
        yield from ([group.name, f"{column}: {level}", count, *[None] * 7] for level, count in counts.items())
    for column, statistics in (group.covariates | group.measures).items():
        yield [group.name, column, *astuple(statistics), *group.outside_counts.get(column, (None, None))]


def _format_mean(statistics: Statistics, decimals: int) -> str:
    values = statistics.mean, statistics.sd
    return " ± ".join(format_number(value, decimals) for value in values if value is not None)


def _format_median(statistics: Statistics, decimals: int) -> str:
    values = statistics.median, statistics.q1, statistics.q3
    median, *quartiles = (format_number(value, decimals) for value in values if value is not None)
    return f"{median} ({' to '.join(quartiles)})" if quartiles else median


def _format_count(counts: dict[Any, int], level: Any) -> str:
    """The percentage is of the studies that have a value."""
    total = sum(counts.values())
    return f"{counts[level]} of {total} ({format_number(100 * counts[level] / total)} %)" if total else ""
