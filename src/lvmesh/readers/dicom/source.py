"""Building the `DicomSource` of the selected stack."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np
from pydicom import Dataset

from lvmesh.readers.dicom.dataset import read_dataset
from lvmesh.readers.dicom.images import Image
from lvmesh.readers.dicom.plan import Plan
from lvmesh.readers.dicom_source import DicomSource, ImageLocation, SourceImage
from lvmesh.readers.files import InputFile


def read_patient_header(file: InputFile) -> Dataset:
    """Return groups 0008 to 0028 of `file`: its patient, study and frame of reference, without bulk data."""
    return read_dataset(file)[0x00080000:0x00290000]


def build_source_image(image: Image, *, same_pixels: bool = True) -> SourceImage:
    series = image.series
    return SourceImage(series.study_uid, series.uid, image.sop_class, image.sop_uid, image.frame, same_pixels)


def build_source(plan: Plan, study_images: Sequence[Image]) -> DicomSource:
    """Return the references to the source image of every frame and slice of `plan`."""

    def get_source_image(frame: int, index: int) -> SourceImage:
        slice_plan = plan.slices[index]
        image = slice_plan.run.images[int(np.rint(slice_plan.samples[frame])) % len(slice_plan.run.images)]
        return build_source_image(image, same_pixels=slice_plan.to_pixels is None)

    slices = range(len(plan.slices))
    images = tuple(
        tuple(get_source_image(frame, index) for index in slices) for frame in range(plan.timing.frames)
    )
    header = read_patient_header(plan.slices[0].run.first.file)
    return DicomSource(header, images, plan.header_stack, _locate_images(plan, study_images))


def _locate_images(plan: Plan, study_images: Sequence[Image]) -> dict[str, list[ImageLocation]]:
    """Return the locations of `study_images` by SOP instance UID. A copy has that of its original."""

    def get_identity(image: Image) -> Hashable:
        return image.series, image.plane, image.trigger_ms, image.order, image.acquired_s

    positions: dict[Hashable, tuple[int | None, tuple[int, ...], bool]] = {}
    for slice_index, slice_plan in enumerate(plan.slices):
        count, samples = len(slice_plan.run.images), slice_plan.samples
        shown = (np.rint(samples).astype(int) % count).tolist()
        for index, image in enumerate(slice_plan.run.images):
            frames = tuple(frame for frame, shown_index in enumerate(shown) if shown_index == index)
            nearest = frames or (int(np.abs((samples - index + count / 2) % count - count / 2).argmin()),)
            positions[image] = positions[get_identity(image)] = slice_index, nearest, bool(frames)
    locations = defaultdict(list)
    for image in study_images:
        series, plane = image.series, image.plane
        locations[image.sop_uid].append(
            ImageLocation(
                image.frame,
                series.uid,
                series.number,
                image.kind.exclusion_reason is None,
                plane.position,
                plane.orientation,
                plane.pixel_mm,
                *positions.get(image) or positions.get(get_identity(image), (None, (), False)),
            )
        )
    return dict(locations)
