"""Conversion between runtime objects and the records of `storage/schema.py`.

To store a new class, add its record there and the pair to `_RECORD_TYPES`.
"""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any
from weakref import WeakKeyDictionary

import msgspec
import numpy as np

from lvmesh.anatomy.base_choices import BaseChoices
from lvmesh.anatomy.contours import Contours
from lvmesh.anatomy.heart import EmptyHeart, Heart
from lvmesh.anatomy.mesh import Mesh
from lvmesh.anatomy.papillary import PapillaryMuscles
from lvmesh.anatomy.placement import Placement
from lvmesh.anatomy.right import PolygonChamber, PolygonMesh
from lvmesh.anatomy.ventricle import Ventricle
from lvmesh.corrections.candidates import Candidates
from lvmesh.geometry.cine import Cine
from lvmesh.geometry.long_axis import LongAxisView
from lvmesh.geometry.stack import Stack
from lvmesh.measurements.findings import BaseAnswer, QualityFinding
from lvmesh.measurements.measurements import Frame, Measurements
from lvmesh.model.calibration import ErrorModel
from lvmesh.options import Options
from lvmesh.quality.evidence import ChamberEvidence, ImageStatistics, QualityEvidence
from lvmesh.readers import LongAxisStudy, Study
from lvmesh.readers.grid import Grid
from lvmesh.results import corrections
from lvmesh.results.automatic import AutomaticSegmentation, Origin
from lvmesh.results.scan import CroppedScan, Scan
from lvmesh.results.state import CorrectedState
from lvmesh.results.steps import Step
from lvmesh.storage import schema
from lvmesh.storage.archive import Archive
from lvmesh.tracking.values import ContourEvidence, LongAxis, TrackedView, Tracks

_RECORD_TYPES: dict[type, type[schema.Record]] = {
    Stack: schema.Stack,
    Cine: schema.Cine,
    Grid: schema.Grid,
    LongAxisView: schema.LongAxisView,
    Study: schema.Study,
    LongAxisStudy: schema.LongAxisStudy,
    CroppedScan: schema.CroppedScan,
    Contours: schema.Contours,
    Mesh: schema.Mesh,
    Placement: schema.Placement,
    Ventricle: schema.Ventricle,
    PolygonMesh: schema.PolygonMesh,
    Options: schema.Options,
    Origin: schema.Origin,
    BaseAnswer: schema.BaseAnswer,
    QualityFinding: schema.QualityFinding,
    ErrorModel: schema.ErrorModel,
    ChamberEvidence: schema.ChamberEvidence,
    ImageStatistics: schema.ImageStatistics,
    QualityEvidence: schema.QualityEvidence,
    Frame: schema.Frame,
    Candidates: schema.Candidates,
    BaseChoices: schema.BaseChoices,
    Tracks: schema.Tracks,
    ContourEvidence: schema.ContourEvidence,
    TrackedView: schema.TrackedView,
    LongAxis: schema.LongAxis,
    PapillaryMuscles: schema.PapillaryMuscles,
    AutomaticSegmentation: schema.Automatic,
    corrections.BasalSlice: schema.BasalSlice,
    corrections.ApicalSlice: schema.ApicalSlice,
    corrections.PinnedFrame: schema.PinnedFrame,
    corrections.ExcludedSlices: schema.ExcludedSlices,
    corrections.IncludedSlices: schema.IncludedSlices,
    corrections.BodySize: schema.BodySize,
    corrections.Demographics: schema.Demographics,
    corrections.EditedLabels: schema.EditedLabels,
    corrections.Drag: schema.Drag,
    corrections.DrawnContour: schema.DrawnContour,
    corrections.MovedHinge: schema.MovedHinge,
    corrections.DrawnViewContour: schema.DrawnViewContour,
    corrections.SignOff: schema.SignOff,
    Step: schema.Step,
    CorrectedState: schema.Corrected,
}
_RUNTIME_TYPES = {record_type: runtime_type for runtime_type, record_type in _RECORD_TYPES.items()}
_UNSTORED_FIELDS: dict[type, dict[str, Any]] = {
    Study: {"files": (), "dicom": None},
    LongAxisStudy: {
        "files": (),
        "dicom": None,
        "dicom_references": None,
        "stack_error": LongAxisStudy.stack_error,
    },
    Options: {"long_axis": (), "structures": ()},
}
"""Fields that can identify the patient, with their values after loading."""
_archive_cache: WeakKeyDictionary[Scan | AutomaticSegmentation, Archive] = WeakKeyDictionary()


def to_record(value: Any) -> Any:
    """Replace each runtime object in `value` with its validated record.

    Raises `ValidationError` for a field that the schema lacks, so that none is dropped silently.
    """
    match value:
        case np.generic():
            return value.item()
        case None | str() | int() | float() | np.ndarray():
            return value
        case tuple() | list():
            return [to_record(item) for item in value]
        case Mapping():
            return {key: to_record(item) for key, item in value.items()}
        case ErrorModel():
            return schema.ErrorModel(**msgspec.structs.asdict(value))
        case EmptyHeart():
            return schema.Heart(None, {})
        case Heart():
            meshes = {chamber.structure.name: chamber.mesh for chamber in value.others}
            return schema.Heart(to_record(value.left), to_record(meshes))
    if not is_dataclass(value):
        return schema.NiftiHeader(1 if value.sizeof_hdr == 348 else 2, value.binaryblock.hex())
    record_type, unstored = _RECORD_TYPES[type(value)], _UNSTORED_FIELDS.get(type(value), {})
    keys = dict(zip(record_type.__struct_fields__, record_type.__struct_encode_fields__, strict=True))
    names = (field.name for field in fields(value) if field.init and field.name not in unstored)
    items = {name: to_record(getattr(value, name)) for name in names}
    # msgspec omits only the default object itself, so equal values would give different digests.
    defaults = zip(record_type.__struct_fields__[::-1], record_type.__struct_defaults__[::-1], strict=False)
    for name, default in defaults:
        if isinstance(default, str | int | float) and items[name] == default:
            del items[name]
    try:
        return msgspec.convert({keys.get(name, name): item for name, item in items.items()}, record_type)
    except msgspec.ValidationError as error:
        error.add_note(f"{type(value).__name__} does not match {record_type.__name__} in storage/schema.py")
        raise


def from_record(value: Any) -> Any:
    """The inverse of `to_record`."""
    match value:
        case tuple() | list():
            return type(value)(map(from_record, value))
        case dict():
            return {key: from_record(item) for key, item in value.items()}
        case schema.Heart(left=None):
            return EmptyHeart()
        case schema.Heart():
            left = from_record(value.left)
            meshes = from_record(value.others)
            return Heart(left).replace_chambers(
                *(PolygonChamber(meshes[name], left.placement, name) for name in meshes)
            )
        case schema.NiftiHeader():
            from nibabel.nifti1 import Nifti1Header
            from nibabel.nifti2 import Nifti2Header

            header_type: Any = Nifti1Header if value.version == 1 else Nifti2Header
            return header_type(bytes.fromhex(value.hex), check=False)
        case schema.Record():
            runtime_type = _RUNTIME_TYPES[type(value)]
            stored = from_record(msgspec.structs.asdict(value))
            return runtime_type(**stored, **_UNSTORED_FIELDS.get(runtime_type, {}))
    return value


def encode_measurements(measurements: Measurements) -> dict[str, Any]:
    tree = msgspec.to_builtins(measurements, enc_hook=lambda scalar: scalar.item())
    # Decoding normalises the numeric types, and proves that the result can be loaded again.
    return dict(msgspec.to_builtins(decode_measurements(tree)))


def decode_measurements(tree: dict[str, Any]) -> Measurements:
    """The fields of `Measurements` are the documented keys, so it is its own schema."""
    measurements = msgspec.convert(tree, Measurements)
    _check_keys_decoded(tree, msgspec.to_builtins(measurements))
    return measurements


def _check_keys_decoded(tree: Any, decoded: Any) -> None:
    """Reject unknown keys, which msgspec ignores for dataclasses."""
    if isinstance(tree, dict):
        for key, item in tree.items():
            if key not in decoded:
                raise msgspec.ValidationError(f"Measurements contain unknown field `{key}`")
            _check_keys_decoded(item, decoded[key])
    elif isinstance(tree, list | tuple):
        for item, decoded_item in zip(tree, decoded, strict=True):
            _check_keys_decoded(item, decoded_item)


def get_archive(value: Scan | AutomaticSegmentation) -> Archive:
    """Encode `value` once: it is immutable, and every correction needs its digest."""
    if value not in _archive_cache:
        _archive_cache[value] = Archive(to_record(value.to_cropped() if isinstance(value, Scan) else value))
    return _archive_cache[value]


def compute_digest(*values: object) -> str:
    """Return a hash that is equal for equal `values`."""
    return Archive(to_record(values)).digest
