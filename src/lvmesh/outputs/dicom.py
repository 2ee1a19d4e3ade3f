"""Results as DICOM: a segmentation and a structure set for each frame, and a structured report."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from lvmesh.anatomy.heart import Heart
from lvmesh.arrays import Labels
from lvmesh.errors import InputError
from lvmesh.geometry.cine import Cine
from lvmesh.readers import LongAxisStudy, Study
from lvmesh.readers.dicom_source import DicomReferences, DicomSource
from lvmesh.readers.files import InputFile, wrap_parser_errors

SEGMENTATION_NAME = "seg_{:03}.dcm"
STRUCTURE_SET_NAME = "rtstruct_{:03}.dcm"
REPORT_NAME = "report.dcm"


def check_exportable(study: Study) -> None:
    """Raise `InputError` if DICOM results could not reference the images of `study`."""
    _require_references(study.dicom_references if isinstance(study, LongAxisStudy) else study.dicom)


def write_view_report(references: DicomReferences, measures: Mapping[str, Any], directory: Path) -> None:
    """Write report.dcm of a study without a stack, making `directory`."""
    from lvmesh.outputs.dicom_report import build_report
    from lvmesh.readers.dicom.elements import suppress_pydicom_warnings

    directory.mkdir(parents=True, exist_ok=True)
    with suppress_pydicom_warnings():
        build_report(_require_references(references), (), measures).save_as(directory / REPORT_NAME)


def write_dicom(study: Study, labels: Labels, measures: Mapping[str, Any], directory: Path) -> None:
    """Write seg_000.dcm and on from (frame, slice, y, x) `labels`, and report.dcm, making `directory`.

    `measures` is the content of measurements.json.
    """
    source = _require_references(study.dicom)
    if len(labels) != len(source.images):
        raise InputError(f"DICOM results need labels for all {len(source.images)} frames, not {len(labels)}.")
    # Imported here, because highdicom is slow to import and most runs do not need it.
    from lvmesh.outputs.dicom_report import build_report
    from lvmesh.outputs.dicom_segmentation import build_segmentations, extract_header
    from lvmesh.readers.dicom.elements import suppress_pydicom_warnings

    directory.mkdir(parents=True, exist_ok=True)
    with suppress_pydicom_warnings():
        segmentations = build_segmentations(
            source, labels, study.cine.times_ms, corrected=bool(measures.get("corrected"))
        )
        headers = []
        for frame, segmentation in enumerate(segmentations):
            segmentation.save_as(directory / SEGMENTATION_NAME.format(frame))
            headers.append(extract_header(segmentation))
        build_report(source, headers, measures).save_as(directory / REPORT_NAME)


def write_structure_sets(
    study: Study, heart: Heart, frame_numbers: Sequence[int], directory: Path, *, corrected: bool
) -> None:
    """Write rtstruct_NNN.dcm for each of the cine frames `frame_numbers` of `heart`, making `directory`."""
    from lvmesh.outputs.dicom_structure_set import build_structure_sets
    from lvmesh.readers.dicom.elements import suppress_pydicom_warnings

    datasets = build_structure_sets(
        _require_references(study.dicom), heart, frame_numbers, corrected=corrected
    )
    directory.mkdir(parents=True, exist_ok=True)
    with suppress_pydicom_warnings():
        for frame, dataset in zip(frame_numbers, datasets, strict=True):
            dataset.save_as(directory / STRUCTURE_SET_NAME.format(frame), enforce_file_format=True)


def recover_source(directory: Path, cine: Cine) -> DicomSource | None:
    """Reconstruct the `DicomSource` from the segmentations that `write_dicom` wrote to `directory`.

    Results can then be regenerated without the scan, and no other file of a result holds an identifier.
    Returns None if the files are missing, damaged, or from a release that did not list every slice.
    """
    from pydicom import dcmread

    from lvmesh.outputs.dicom_segmentation import parse_source
    from lvmesh.readers.dicom.elements import suppress_pydicom_warnings

    paths = [directory / SEGMENTATION_NAME.format(frame) for frame in range(len(cine.voxels))]
    with (
        suppress(InputError),
        wrap_parser_errors(InputFile(directory, directory.name)),
        suppress_pydicom_warnings(),
    ):
        source = parse_source([dcmread(path, stop_before_pixels=True) for path in paths], cine.stack)
        if all(len(images) == cine.stack.shape[0] for images in source.images):
            return source
    return None


def recover_references(directory: Path) -> DicomReferences | None:
    """As `recover_source`, from the report that `write_view_report` wrote to `directory`."""
    from pydicom import dcmread

    from lvmesh.outputs.dicom_report import parse_references
    from lvmesh.readers.dicom.elements import suppress_pydicom_warnings

    with (
        suppress(InputError),
        wrap_parser_errors(InputFile(directory, directory.name)),
        suppress_pydicom_warnings(),
    ):
        return parse_references(dcmread(directory / REPORT_NAME))
    return None


def _require_references[R: DicomReferences](source: R | None) -> R:
    if source is None:
        raise InputError("DICOM results refer to their source images, so they need a DICOM study as input.")
    images = [image for frame in source.images for image in frame]
    if not all(image.study_uid and image.series_uid and image.sop_uid for image in images):
        raise InputError("DICOM results cannot refer to these images, whose UIDs have been removed.")
    return source
