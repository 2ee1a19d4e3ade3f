"""The commands for one study."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from click import argument, echo, option

from lvmesh.cli import arguments as arg
from lvmesh.cli.startup import import_nibabel, load_inputs
from lvmesh.errors import InputError
from lvmesh.options import DEFAULT_OUTPUTS, DICOM_OUTPUTS, Features

if TYPE_CHECKING:
    from lvmesh.measurements.reference_ranges import ReferenceRanges
    from lvmesh.results import Result


@option(
    "-o",
    "--output",
    type=Path,
    default="lvmesh-demo",
    show_default=True,
    metavar="DIR",
    help="The directory to write.",
)
def run_demo(output: Path) -> None:
    """Segment a synthetic beating heart, to see what a result looks like."""
    from lvmesh.outputs.file_names import REPORT
    from lvmesh.phantom import generate_phantom
    from lvmesh.pipeline import segment

    result = segment(generate_phantom().cine).save(output)
    echo(result.measurements.summary())
    echo("This heart is synthetic: it shows that lvmesh runs, not how accurate it is on scans.")
    echo(f"Open {output / REPORT} in a browser.")


@argument("study", type=Path, nargs=-1, required=True)
@arg.combine_options(
    arg.output_directory,
    arg.features,
    arg.convention,
    arg.model,
    arg.input_options,
    arg.phase,
    arg.long_axis,
    arg.tracking_options,
)
@arg.combine_options(arg.measurement_options, arg.create_output_options(DEFAULT_OUTPUTS))
def run_segment(
    study: tuple[Path, ...],
    output: Path,
    features: Features | None,
    model: Path | None,
    outputs: str,
    stl: bool,
    dicom: bool,
    overwrite: bool,
    reference_ranges: ReferenceRanges | None,
    **option_values: Any,
) -> None:
    """Find both ventricles in every frame of a study.

    STUDY is a DICOM directory or zip, or a NIfTI, NRRD or MetaImage file. Several files, or a directory
    of them, are the frames of one study.
    """
    output_names, options = (
        arg.parse_outputs(outputs, stl=stl, dicom=dicom),
        arg.parse_study_options(**option_values),
    )
    loaded_study, loaded_model = load_inputs(study, options, model)
    from lvmesh import pipeline
    from lvmesh.outputs.dicom import check_exportable
    from lvmesh.readers import LongAxisStudy

    if DICOM_OUTPUTS & set(output_names) and not isinstance(loaded_study, LongAxisStudy):
        check_exportable(loaded_study)
    _save_and_print(
        pipeline.segment(loaded_study, features=features, model=loaded_model, options=options),
        output,
        output_names,
        overwrite,
        reference_ranges,
    )


@argument("labels", type=Path, nargs=-1, required=True)
@arg.output_directory
@option("--image", type=Path, metavar="STUDY", help="The scan, for contours, the report and strain.")
@arg.combine_options(
    arg.model,
    arg.input_options,
    arg.phase,
    arg.tracking_options,
    arg.measurement_options,
    arg.label_values,
    arg.create_output_options(DEFAULT_OUTPUTS),
)
def run_fit(
    labels: tuple[Path, ...],
    output: Path,
    image: Path | None,
    model: Path | None,
    outputs: str,
    stl: bool,
    dicom: bool,
    overwrite: bool,
    reference_ranges: ReferenceRanges | None,
    **option_values: Any,
) -> None:
    """Fit meshes to edited or external labels or contours, and measure them.

    LABELS is a label image, or one for each frame; or cvi42 XML, RTSTRUCT or SEG files of the DICOM study
    --image. It may also be a result directory, or labels in one: what was edited there then becomes a
    correction of that result.
    """
    import_nibabel()
    from lvmesh import fitting

    output_names, options = (
        arg.parse_outputs(outputs, stl=stl, dicom=dicom),
        arg.parse_study_options(**option_values),
    )
    _save_and_print(
        fitting.fit(labels, image=image, model=model, options=options),
        output,
        output_names,
        overwrite,
        reference_ranges,
    )


@argument("study", type=Path, nargs=-1, required=True)
@arg.combine_options(arg.input_options, arg.long_axis)
def run_info(
    study: tuple[Path, ...], series: str | None, spacing: str | None, long_axis: tuple[Path, ...]
) -> None:
    """Show what a study holds, what would be used, and why."""
    from rich.console import Console

    from lvmesh.cli.info_table import print_description
    from lvmesh.readers import describe_study

    spacing_mm = arg.parse_study_options(spacing).spacing_mm
    description = describe_study(study, series=series, spacing_mm=spacing_mm, long_axis=long_axis)
    print_description(description, Console())
    if description.problem and not description.long_axis_views:
        raise InputError(description.problem)


def print_result(result: Result) -> None:
    from lvmesh.measurements.catalogue import format_section
    from lvmesh.measurements.definitions import SECTIONS, get_nested_value

    measurements = result.measurements
    echo(measurements.summary())
    lines: dict[str, Sequence[str]] = {}
    for section in SECTIONS.values():
        if section.path and (line := format_section(measurements, section)):
            echo(f"{section.title}: {line}")
        subject = "tracking" if section.path == "strain" else section.title.lower()
        heading = f"Review the {subject}" if section.path else "Review"
        findings = get_nested_value(section.get_values(measurements), "quality.doubts") or ()
        lines[heading] = [f"{finding.text} {finding.remedy}" for finding in findings]
    origin = result.sign_off_step and result.sign_off_step.describe_origin()
    lines |= {
        "Reference": list(_describe_assessments(result)),
        "Note": measurements.notes,
        "Correction": measurements.corrections,
        "Sign-off": [measurements.sign_off.describe() + f" ({origin})" * bool(origin)]
        if measurements.sign_off
        else (),
    }
    for heading, texts in lines.items():
        for text in texts:
            echo(f"  {heading}: {text}")


def _describe_assessments(result: Result) -> Iterator[str]:
    from lvmesh.measurements.catalogue import MEASURES

    assessments = result.reference_assessments
    if result.reference_ranges and not assessments:
        yield "This study has none of the table's measures. Indexed ones need --height and --weight."
    if unmatched := [
        MEASURES[name].heading for name, item in assessments.items() if item.position == "unmatched"
    ]:
        yield f"No range of {', '.join(unmatched)} matches the study's --sex and --age."
    for column, assessment in assessments.items():
        if assessment.position in ("below", "above"):
            measure, limits = MEASURES[column], assessment.format_limits()
            value = measure.format_quantity(measure.get_value(result.measurements))
            yield f"{measure.heading} {value} is {assessment.position} its range ({limits})."


def _save_and_print(
    result: Result, directory: Path, outputs: list[str], overwrite: bool, ranges: ReferenceRanges | None
) -> None:
    saved = result.save(directory, outputs=outputs, overwrite=overwrite, reference_ranges=ranges)
    print_result(saved)
    if saved.automatic.heart is not result.automatic.heart:
        echo("  Note: The directory's corrected or signed-off contours were kept. --overwrite replaces them.")
    echo(f"Written to {directory}")
