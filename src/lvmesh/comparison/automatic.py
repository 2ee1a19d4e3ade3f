"""Pairing each result of a cohort with itself before its corrections."""

from dataclasses import replace
from pathlib import Path

from lvmesh.arrays import Progress
from lvmesh.comparison.pairing import Pairing, Reading, Side
from lvmesh.errors import InputError
from lvmesh.report.page import render_report
from lvmesh.results import Result, load
from lvmesh.results.corrections import BodySize, Demographics
from lvmesh.results.steps import Step

REPORTS = "automatic"
"""The output's subdirectory for the reports of the automatic contours, which the cohort does not hold."""


def pair_with_automatic(side: Side, staging_directory: Path | None, progress: Progress) -> Pairing:
    """Write the automatic reports below `staging_directory`, if given. Their `report` is relative to it."""
    readings = [reading for reading in side.list_readings() if reading.row["features"] != "labels"]
    if not readings:
        raise InputError(f"{side.label} has no usable result that lvmesh segmented itself.")
    pairs = []
    for count, reading in enumerate(readings, start=1):
        automatic = reading
        if side.cohort.listings[reading.name].has_contour_corrections:
            result, report = _remove_corrections(load(side.directory / reading.name)), None
            if staging_directory:
                report = Path(REPORTS, f"{reading.name}.html")
                (staging_directory / REPORTS).mkdir(exist_ok=True)
                page = render_report(result.build_view_model(f"{reading.name}, automatic"))
                (staging_directory / report).write_bytes(page.encode(errors="replace"))
            automatic = Reading(
                result.to_row(reading.name), reading.image_identity, report, is_remeasured=True
            )
        pairs.append((automatic, reading))
        progress("Measuring the automatic contours", count, len(readings))
    left_out = side.explain_left_out(readings, "It was fitted to labels, and has no automatic contours.")
    return Pairing((f"{side.label}, automatic", f"{side.label}, corrected"), pairs, left_out)


def _remove_corrections(result: Result) -> Result:
    """Keep the body size, so that indexed values differ only by the contours, and the reference ranges."""
    kept = tuple(item for item in result.corrections if isinstance(item, BodySize | Demographics))
    automatic = Result.from_automatic(result.scan, result.automatic, [Step("subject", kept)])
    return replace(automatic, reference_ranges=result.reference_ranges)
