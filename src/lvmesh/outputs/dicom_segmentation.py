"""DICOM SEG, with one instance for each frame, because a segmentation may not repeat a position."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import highdicom as hd
import numpy as np
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from pydicom.uid import MRImageStorage
from pydicom.valuerep import format_number_as_ds

from lvmesh.anatomy.structures import LV, Region, list_regions
from lvmesh.arrays import Floats, Labels
from lvmesh.geometry.affine import LPS_TO_RAS
from lvmesh.geometry.stack import Stack
from lvmesh.outputs.dicom_context import (
    EQUIPMENT,
    PROGRAM,
    build_context,
    build_image_reference,
    build_instance_reference,
    build_reference_dataset,
)
from lvmesh.readers.dicom.runs import group_by
from lvmesh.readers.dicom_source import DicomSource, SourceImage
from lvmesh.version import __version__

SERIES_NUMBER = 9901


def build_segmentations(
    source: DicomSource, labels: Labels, times_ms: Floats | None, *, corrected: bool
) -> Iterator[Dataset]:
    # Segment numbers are the label values, and must be consecutive.
    regions = list_regions()[: max(int(labels.max()), *LV.label_values)]
    subject = "Left ventricle" if len(regions) == len(LV.regions) else "Both ventricles"
    descriptions = _build_segment_descriptions(regions, corrected)
    planes, series_uid = _build_source_planes(source), hd.UID()
    for frame, images in enumerate(source.images):
        time_suffix = "" if times_ms is None else f" at {times_ms[frame]:.0f} ms"
        segmentation = hd.seg.Segmentation(
            planes,
            labels[frame],
            hd.seg.SegmentationTypeValues.BINARY,
            descriptions,
            series_instance_uid=series_uid,
            series_number=SERIES_NUMBER,
            series_description=f"{PROGRAM} {subject.lower()}",
            sop_instance_uid=hd.UID(),
            instance_number=frame + 1,
            omit_empty_frames=bool(labels[frame].any()),  # a segmentation needs at least one frame
            content_label=f"FRAME_{frame}",
            content_description=f"{subject} in frame {frame}{time_suffix}",
            **EQUIPMENT,
        )
        _set_source_references(
            segmentation, {plane.SOPInstanceUID: image for plane, image in zip(planes, images, strict=True)}
        )
        yield segmentation


def extract_header(segmentation: Dataset) -> Dataset:
    """Return the attributes of `segmentation` that precede its functional groups and pixel data."""
    return segmentation[:"SharedFunctionalGroupsSequence"]


def get_region_code(region: Region) -> Code:
    return Code(region.snomed[0], "SCT", region.snomed[1])


def _build_segment_descriptions(
    regions: Sequence[Region], corrected: bool
) -> list[hd.seg.SegmentDescription]:
    algorithm = hd.AlgorithmIdentificationSequence(PROGRAM, codes.cid7162.DeformableModels, __version__)
    return [
        hd.seg.SegmentDescription(
            region.value,
            region.name,
            codes.SCT.AnatomicalStructure,
            get_region_code(region),
            "SEMIAUTOMATIC" if corrected else "AUTOMATIC",
            algorithm,
            display_color=hd.color.CIELabColor.from_rgb(*region.color),
        )
        for region in regions
    ]


def _build_source_planes(source: DicomSource) -> list[Dataset]:
    """Describe the stack as one single-frame series, as highdicom requires, whatever the source's layout."""
    stack, context, first = source.stack, build_context(source), source.images[0][0]
    context.FrameOfReferenceUID = source.header.get("FrameOfReferenceUID") or hd.UID()
    to_lps = (LPS_TO_RAS @ stack.to_patient)[:3]
    context.ImageOrientationPatient = _format_decimal_strings(to_lps[:, :2].T.ravel())
    context.PixelSpacing = _format_decimal_strings(np.array(stack.pixel_mm[::-1]))
    context.SliceThickness = context.SpacingBetweenSlices = round(float(np.median(stack.slab_mm)), 6)
    context.Rows, context.Columns = stack.shape[1:]
    planes = [build_reference_dataset(context, first) for _ in stack.slice_mm]
    for plane, height_mm in zip(planes, stack.slice_mm, strict=True):
        plane.SOPClassUID, plane.SOPInstanceUID = MRImageStorage, hd.UID()
        plane.ImagePositionPatient = _format_decimal_strings(to_lps @ [0, 0, height_mm, 1])
    return planes


def _format_decimal_strings(values: Floats) -> Sequence[str]:
    return [format_number_as_ds(round(value, 8)) for value in values.tolist()]


def _set_source_references(segmentation: Dataset, images: dict[str, SourceImage]) -> None:
    """Replace each reference to a placeholder plane with one to its source image in `images`."""
    frames = segmentation.PerFrameFunctionalGroupsSequence
    items = [frame.DerivationImageSequence[0].SourceImageSequence[0] for frame in frames]
    # Resolve all references before changing any, because the segments of a slice share one item.
    for item, image in [(item, images[item.ReferencedSOPInstanceUID]) for item in items]:
        item.update(_build_source_item(image))
    # List every slice in order, including empty ones, so that `recover_source` can reconstruct the stack.
    segmentation.SourceImageSequence = [_build_source_item(image) for image in images.values()]
    studies = []
    for members in group_by(images.values(), lambda image: image.study_uid):
        study = Dataset()
        study.StudyInstanceUID = members[0].study_uid
        study.ReferencedSeriesSequence = [
            _build_series_item(group) for group in group_by(members, lambda image: image.series_uid)
        ]
        studies.append(study)
    same_study = next(
        (study for study in studies if study.StudyInstanceUID == segmentation.StudyInstanceUID), None
    )
    segmentation.pop("ReferencedSeriesSequence", None)
    if same_study is not None:
        segmentation.ReferencedSeriesSequence = same_study.ReferencedSeriesSequence
    if others := [study for study in studies if study is not same_study]:
        segmentation.StudiesContainingOtherReferencedInstancesSequence = others


def _build_series_item(images: Sequence[SourceImage]) -> Dataset:
    series = Dataset()
    series.SeriesInstanceUID = images[0].series_uid
    files = group_by(images, lambda image: image.sop_uid)
    series.ReferencedInstanceSequence = [build_instance_reference(group[0]) for group in files]
    return series


def _build_source_item(image: SourceImage) -> Dataset:
    item = build_image_reference(image)
    item.SpatialLocationsPreserved = "YES" if image.same_pixels else "NO"
    return item


def parse_source(segmentations: Sequence[Dataset], stack: Stack) -> DicomSource:
    """Reconstruct the source from the headers of `segmentations`. `stack` may have an overridden spacing."""
    first = segmentations[0]
    measures = first.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0]
    height_mm, width_mm = map(float, measures.PixelSpacing)
    scale = float(measures.SliceThickness) / np.median(stack.slab_mm)
    source_stack = replace(stack, pixel_mm=(width_mm, height_mm), slice_mm=stack.slice_mm * scale)
    return DicomSource(first, tuple(map(_parse_source_images, segmentations)), source_stack)


def _parse_source_images(segmentation: Dataset) -> tuple[SourceImage, ...]:
    uids_by_instance = {
        instance.ReferencedSOPInstanceUID: (study.StudyInstanceUID, series.SeriesInstanceUID)
        for study in (
            segmentation,
            *segmentation.get("StudiesContainingOtherReferencedInstancesSequence", ()),
        )
        for series in study.get("ReferencedSeriesSequence", ())
        for instance in series.ReferencedInstanceSequence
    }
    return tuple(
        SourceImage(
            *uids_by_instance[item.ReferencedSOPInstanceUID],
            item.ReferencedSOPClassUID,
            item.ReferencedSOPInstanceUID,
            item.ReferencedFrameNumber - 1 if "ReferencedFrameNumber" in item else None,
            item.SpatialLocationsPreserved == "YES",
        )
        for item in segmentation.SourceImageSequence
    )
