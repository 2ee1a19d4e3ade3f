"""The measures as a DICOM structured report that follows TID 1500."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import highdicom as hd
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from pydicom.uid import generate_uid

from lvmesh.anatomy.structures import list_regions
from lvmesh.measurements.catalogue import MEASURES
from lvmesh.measurements.definitions import SECTIONS, Section
from lvmesh.outputs.dicom_context import (
    EQUIPMENT,
    PROGRAM,
    build_context,
    build_reference_dataset,
    list_frame_numbers,
)
from lvmesh.outputs.dicom_segmentation import get_region_code
from lvmesh.readers.dicom.runs import group_by
from lvmesh.readers.dicom_source import DicomReferences, SourceImage
from lvmesh.version import __version__

SERIES_NUMBER = 9902
PRIVATE_SCHEME = "99LVMESH"
"""Codes a primary measure that has no standard code. The code value is its column in `cohort.csv`."""
_UCUM_SPELLING = str.maketrans({"L": "l", "²": "2", "°": "deg"})
_BEATS_PER_MINUTE = Code("{H.B.}/min", "UCUM", "BPM")


def build_report(
    source: DicomReferences, segmentations: Sequence[Dataset], measures: Mapping[str, Any]
) -> Dataset:
    """Build the report from `measures`, the content of `measurements.json`. Null values are omitted.

    A study without a stack has no `segmentations`.
    """
    groups = [
        group
        for section in SECTIONS.values()
        for group in _build_measurement_groups(section, measures, source, segmentations)
    ]
    device = hd.sr.DeviceObserverIdentifyingAttributes(generate_uid(entropy_srcs=[PROGRAM]), name=PROGRAM)
    observer = hd.sr.ObservationContext(
        observer_device_context=hd.sr.ObserverContext(codes.DCM.Device, device)
    )
    context = build_context(source)
    files = {image.sop_uid: image for frame in source.images for image in frame}
    return hd.sr.ComprehensiveSR(
        evidence=[*segmentations, *(build_reference_dataset(context, image) for image in files.values())],
        content=hd.sr.MeasurementReport(observer, codes.SCT.CardiacMRI, groups),
        series_instance_uid=hd.UID(),
        series_number=SERIES_NUMBER,
        series_description=f"{PROGRAM} measurements",
        sop_instance_uid=hd.UID(),
        instance_number=1,
        is_complete=True,
        coding_schemes=[
            hd.coding_schemes.CodingSchemeIdentificationItem(PRIVATE_SCHEME, f"{PROGRAM} measures")
        ],
        **EQUIPMENT,
    )


def parse_references(report: Dataset) -> DicomReferences:
    """Reconstruct the source of a `report` that was built without segmentations."""
    images = tuple(
        tuple(
            SourceImage(
                study.StudyInstanceUID,
                series.SeriesInstanceUID,
                item.ReferencedSOPClassUID,
                item.ReferencedSOPInstanceUID,
                None,
                same_pixels=True,
            )
            for item in series.ReferencedSOPSequence
        )
        for keyword in ("CurrentRequestedProcedureEvidenceSequence", "PertinentOtherEvidenceSequence")
        for study in report.get(keyword, ())
        for series in study.ReferencedSeriesSequence
    )
    return DicomReferences(report, images)


def _build_measurement_groups(
    section: Section, measures: Mapping[str, Any], source: DicomReferences, segmentations: Sequence[Dataset]
) -> Iterator[Any]:
    """Yield a group for each measure of `section` with a segment, then one for the others and comments."""
    if section.dicom_site is None:
        return
    values, cycle_measurements = section.get_values(measures) or {}, []
    comments = _list_comments(values)
    for measure in MEASURES.values():
        if (
            measure.section is not section
            or not (measure.dicom or measure.role == "primary")
            or (value := measure.get_value(measures)) is None
        ):
            continue
        if interval := measure.format_interval(measures):
            comments.append(f"90 % interval of {measure.short_name}: {interval}.")
        ucum_unit = measure.unit.translate(_UCUM_SPELLING)
        unit = _BEATS_PER_MINUTE if measure.unit == "bpm" else Code(ucum_unit, "UCUM", ucum_unit)
        code = measure.dicom or (measure.column, PRIVATE_SCHEME, f"{section.title}: {measure.name}")
        measurement = hd.sr.Measurement(Code(*code), float(value), unit)
        frame_key, segment = measure.dicom_segment or ("", 0)
        frame = values.get(frame_key, measures.get(frame_key))
        if frame is None or not segmentations or segment > len(segmentations[frame].SegmentSequence):
            cycle_measurements.append(measurement)
        else:
            yield _build_segment_group(measurement, segmentations[frame], segment, source.images[frame])
    if cycle_measurements or comments or (not section.path and values.get("mass_g") is None):
        group = hd.sr.MeasurementsAndQualitativeEvaluations(
            hd.sr.TrackingIdentifier(hd.UID(), section.dicom_title),
            algorithm_id=hd.sr.AlgorithmIdentification(PROGRAM, __version__),
            finding_sites=[hd.sr.FindingSite(Code(*section.dicom_site))],
            measurements=cycle_measurements,
        )
        for text in comments:
            group[0].ContentSequence.append(hd.sr.TextContentItem(codes.DCM.Comment, text, "CONTAINS"))
        yield group


def _list_comments(values: Mapping[str, Any]) -> list[str]:
    """Return the review reasons, conventions and sign-off decision that qualify the section `values`."""
    comments = [f"Review: {reason}" for reason in (values.get("quality") or {}).get("reasons", ())]
    if method := values.get("volume_method") or values.get("method"):
        comments.append(f"Volume method: {method}.")
    if papillary := values.get("papillary"):
        comments.append(f"Papillary muscles count as {papillary}.")
    if decision := (values.get("sign_off") or {}).get("decision"):
        comments.append(f"A reviewer has {decision} this result.")
    return comments


def _build_segment_group(
    measurement: hd.sr.Measurement, segmentation: Dataset, segment: int, images: Sequence[SourceImage]
) -> hd.sr.VolumetricROIMeasurementsAndQualitativeEvaluations:
    region = list_regions()[segment - 1]
    sources = [
        hd.sr.SourceImageForSegmentation(frames[0].sop_class, frames[0].sop_uid, list_frame_numbers(frames))
        for frames in group_by(images, lambda image: image.sop_uid)
    ]
    return hd.sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
        hd.sr.TrackingIdentifier(hd.UID(), f"{region.name}, frame {segmentation.InstanceNumber - 1}"),
        referenced_segment=hd.sr.ReferencedSegment(
            segmentation.SOPClassUID, segmentation.SOPInstanceUID, segment, source_images=sources
        ),
        algorithm_id=hd.sr.AlgorithmIdentification(PROGRAM, __version__),
        finding_sites=[hd.sr.FindingSite(get_region_code(region))],
        measurements=[measurement],
    )
