"""The patient, study and equipment attributes of DICOM results. Invalid source values are left empty."""

from collections.abc import Iterable
from typing import Any

from pydicom import Dataset, config
from pydicom.datadict import dictionary_VR
from pydicom.valuerep import DA, TM, validate_value

from lvmesh.readers.dicom_source import DicomReferences, SourceImage
from lvmesh.version import __version__

PROGRAM = "lvmesh"
EQUIPMENT: dict[str, Any] = {
    "manufacturer": PROGRAM,
    "manufacturer_model_name": PROGRAM,
    "software_versions": __version__,
    "device_serial_number": "none",
}
REQUIRED_KEYWORDS = (
    "PatientName",
    "PatientID",
    "PatientBirthDate",
    "PatientSex",
    "StudyDate",
    "StudyTime",
    "StudyID",
    "AccessionNumber",
    "ReferringPhysicianName",
    "PositionReferenceIndicator",
)
OPTIONAL_KEYWORDS = ("IssuerOfPatientID", "StudyDescription", "PatientAge")


def build_context(source: DicomReferences) -> Dataset:
    context = Dataset()
    context.SpecificCharacterSet = "ISO_IR 192"
    for keyword in (*REQUIRED_KEYWORDS, *OPTIONAL_KEYWORDS):
        if (value := _get_valid_text(source.header, keyword)) or keyword in REQUIRED_KEYWORDS:
            setattr(context, keyword, value)
    return context


def build_reference_dataset(context: Dataset, image: SourceImage) -> Dataset:
    """Return the minimal dataset that highdicom needs to reference `image`. Invalid UIDs are preserved."""
    dataset = Dataset()
    dataset.update(context)
    dataset.Modality = "MR"
    dataset.StudyInstanceUID, dataset.SeriesInstanceUID = image.study_uid, image.series_uid
    dataset.SOPClassUID, dataset.SOPInstanceUID = image.sop_class, image.sop_uid
    return dataset


def build_instance_reference(image: SourceImage) -> Dataset:
    """Return a sequence item that refers to the file of `image`."""
    item = Dataset()
    item.ReferencedSOPClassUID, item.ReferencedSOPInstanceUID = image.sop_class, image.sop_uid
    return item


def build_image_reference(image: SourceImage) -> Dataset:
    """Return a sequence item that refers to `image`, which may be one frame of its file."""
    item = build_instance_reference(image)
    if numbers := list_frame_numbers([image]):
        item.ReferencedFrameNumber = numbers
    return item


def list_frame_numbers(images: Iterable[SourceImage]) -> list[int] | None:
    """Return the one-based frame numbers of `images`, or None for single-frame files."""
    return [image.frame + 1 for image in images if image.frame is not None] or None


def _get_valid_text(header: Dataset, keyword: str) -> str:
    vr = dictionary_VR(keyword)
    try:
        text = str(header.get(keyword) or "")
        # An identifier that exceeds its maximum length must still match the one in the archive.
        if vr not in ("LO", "SH", "PN"):
            validate_value(vr, text, config.RAISE)
        {"DA": DA, "TM": TM}.get(vr, str)(text)
    except ValueError:
        return ""
    return "" if keyword == "PatientSex" and text not in ("M", "F", "O") else text
