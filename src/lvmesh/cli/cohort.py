"""The commands for many studies."""

import signal
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from click import IntRange, argument, echo, option

from lvmesh.cli import arguments as arg
from lvmesh.cli.terminal import show_progress
from lvmesh.errors import InputError, LvmeshError
from lvmesh.options import BATCH_OUTPUTS

if TYPE_CHECKING:
    from lvmesh.measurements.reference_ranges import ReferenceRanges
    from lvmesh.tables import Row


def _parse_column_list(context: object, parameter: object, values: Sequence[str]) -> list[str] | None:
    """Flatten comma-separated `values`. "none" gives an empty list, and an absent option gives None."""
    names = [name.strip() for value in values for name in value.split(",")]
    return [name for name in names if name not in ("", "none")] if values else None


_column_options = arg.combine_options(
    option(
        "--keep",
        multiple=True,
        callback=_parse_column_list,
        metavar="COLUMNS",
        help="Manifest columns to copy into the tables, such as group,sex, or none.",
    ),
    option(
        "--group-by",
        multiple=True,
        callback=_parse_column_list,
        metavar="COLUMNS",
        help="Add statistics by these manifest columns to the workbook and the page.",
    ),
)


@argument("studies", nargs=-1, type=Path, metavar="STUDY...")
@arg.output_directory
@option(
    "--manifest",
    type=Path,
    metavar="TABLE",
    help="Studies in a CSV or .xlsx table: path, and optionally id, visit, sex, age, height_cm, weight_kg.",
)
@option("--id-column", metavar="COLUMN", help="The manifest's column that names the studies. [default: id]")
@_column_options
@option(
    "--fit",
    is_flag=True,
    help="The studies are label images or contours, or directories of them: fit meshes to those.",
)
@arg.combine_options(arg.structures, arg.features, arg.convention, arg.model, arg.tracking_options)
@option("-j", "--jobs", type=IntRange(1), metavar="N", help="Processes. [default: one a core]")
@option("--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
@arg.create_output_options(BATCH_OUTPUTS)
def run_batch(
    studies: tuple[Path, ...],
    output: Path,
    manifest: Path | None,
    id_column: str | None,
    jobs: int | None,
    scheduler: str | None,
    outputs: str,
    stl: bool,
    dicom: bool,
    **settings: Any,
) -> None:
    """Segment many studies into one table. Run it again to resume, or to add studies.

    A STUDY may also be a .csv or .xlsx manifest.
    """
    from lvmesh.cohort import run
    from lvmesh.cohort.manifest import SUFFIXES, read_manifest
    from lvmesh.cohort.studies import Entry
    from lvmesh.tables import cohort_rows

    required_columns = [*(settings["keep"] or ()), *(settings["group_by"] or ())]
    entries = read_manifest(manifest, id_column=id_column, keep=required_columns) if manifest else []
    for path in studies:
        is_manifest = path.suffix.lower() in SUFFIXES
        entries += (
            read_manifest(path, id_column=id_column, keep=required_columns) if is_manifest else [Entry(path)]
        )
    # Job schedulers stop a batch with SIGTERM. As with Ctrl-C, the tables must list the completed studies.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with show_progress() as progress:
        rows = run.batch(
            entries,
            output,
            outputs=arg.parse_outputs(outputs, stl=stl, dicom=dicom),
            workers=run.Workers(jobs=jobs, scheduler=scheduler),
            progress=progress,
            **settings,
        )
    table = _print_summary(output, cohort_rows(output))
    if failed := [row for row in rows if row["status"] == "failed"]:
        raise LvmeshError(
            f"{len(failed)} of {len(rows)} studies failed; {table} has each reason."
            f" {failed[0]['study']}: {failed[0]['reasons']}"
        )


@argument("cohort", type=Path)
@_column_options
@arg.reference_ranges
@option("--forget-failed", is_flag=True, help="Remove the rows of failed studies that have no result.")
def run_tables(
    cohort: Path,
    keep: list[str] | None,
    group_by: list[str] | None,
    reference_ranges: ReferenceRanges | None,
    forget_failed: bool,
) -> None:
    """Write the tables and the page of a directory of results again, without the scans."""
    from lvmesh.cohort.study_registration import configure_tables
    from lvmesh.tables import cohort_rows, refresh
    from lvmesh.tables.groups import warn_of_mixed_provenance

    if not cohort_rows(cohort):
        raise InputError(f"{cohort} holds no result directories.")
    configure_tables(cohort, keep, group_by, reference_ranges, forget_failed=forget_failed)
    if reference_ranges is not None:
        from lvmesh.cohort.reference_ranges import apply_reference_ranges

        with show_progress() as progress:
            apply_reference_ranges(cohort, reference_ranges, progress)
    warn_of_mixed_provenance(rows := refresh(cohort))
    _print_summary(cohort, rows)


def _print_summary(cohort: Path, rows: Sequence[Row]) -> Path:
    """Print the status counts of all the cohort's `rows`, and return the path of its CSV table."""
    from lvmesh.tables import find_diverted_tables
    from lvmesh.tables.files import PAGE, TABLE
    from lvmesh.tables.rows import format_status_counts

    diverted = find_diverted_tables(cohort)
    echo(f"{format_status_counts(rows)}. See {cohort / diverted.get(PAGE, PAGE)}")
    if duplicates := [row for row in rows if row["same_images_as"]]:
        others = f", and {len(duplicates) - 1} more repeat another" if len(duplicates) > 1 else ""
        name, original = duplicates[0]["study"], duplicates[0]["same_images_as"]
        echo(f"  Note: {name} has the same images as {original}{others}. Statistics count each scan once.")
    if unmatched := [row["study"] for row in rows if row["unmatched_reference"]]:
        echo(
            f"  Note: In {len(unmatched)} of them, such as {unmatched[0]}, a measure has no reference range"
            " for the sex and age."
        )
    return cohort / diverted.get(TABLE, TABLE)
