"""What the readers return: images with their provenance, and the grid on which to write results."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from isal import isal_zlib

from lvmesh.arrays import Voxels
from lvmesh.errors import NoShortAxisStackError
from lvmesh.geometry.cine import Cine
from lvmesh.geometry.long_axis import LongAxisView
from lvmesh.readers.dicom_source import DicomReferences, DicomSource
from lvmesh.readers.files import InputFile
from lvmesh.readers.grid import Grid
from lvmesh.readers.limits import MAX_LONG_AXIS_VIEWS


@dataclass(frozen=True, eq=False)
class Study:
    """A short-axis cine, with any long-axis views."""

    cine: Cine
    provenance: dict[str, Any]
    """JSON-serialisable, with no identifiers, UIDs, dates, descriptions or paths."""
    files: tuple[Path, ...]
    """The input files, which no result may overwrite."""
    grid: Grid
    dicom: DicomSource | None = None
    long_axis: tuple[LongAxisView, ...] = ()
    """Single-plane cines that may be long-axis views. Some may miss the ventricle."""

    @property
    def identity(self) -> str:
        """A hash of the stack's grey values, independent of file names, packing and anonymisation."""
        return str(self.provenance["identity"])

    def replace_views(self, views: Sequence[LongAxisView], notes: Sequence[str] = ()) -> Study:
        """Return a copy with `views` as its long-axis views, and `notes` added to its provenance."""
        notes = [*self.provenance["notes"], *notes]
        if count := sum(not view.is_registered for view in views):
            notes.append(
                f"Long-axis views that do not share the stack's coordinates are used alone ({count} found)."
            )
        provenance = self.provenance | {"long_axis": _describe_views(views), "notes": notes}
        return replace(self, long_axis=tuple(views), provenance=provenance)

    @classmethod
    def from_cine(cls, cine: Cine) -> Study:
        """Return the study of an in-memory `cine`."""
        sha256 = hashlib.sha256(np.ascontiguousarray(cine.voxels).data).hexdigest()
        return cls(cine, build_provenance(cine, "array", sha256), (), Grid.from_stack(cine.stack))


@dataclass(frozen=True, eq=False)
class ViewSet:
    """Decoded long-axis views, with a note on each that was left out."""

    views: tuple[LongAxisView, ...] = ()
    notes: tuple[str, ...] = ()
    format: str = ""
    files: tuple[InputFile, ...] = ()
    height_cm: float | None = None
    weight_kg: float | None = None
    dicom_references: DicomReferences | None = None

    @classmethod
    def from_views(cls, views: Sequence[LongAxisView], notes: Sequence[str]) -> Self:
        """Return the first `MAX_LONG_AXIS_VIEWS` of `views`, with the distinct `notes`."""
        if len(views) > MAX_LONG_AXIS_VIEWS:
            notes = [
                *notes,
                f"Only the first {MAX_LONG_AXIS_VIEWS} of the {len(views)} long-axis views are used.",
            ]
        return cls(tuple(views[:MAX_LONG_AXIS_VIEWS]), tuple(dict.fromkeys(notes)))


@dataclass(frozen=True, eq=False, kw_only=True)
class LongAxisStudy(Study):
    """A study with only long-axis cines. Reading its `cine` or `grid` raises `NoShortAxisStackError`."""

    cine: Cine = field(init=False, repr=False)
    grid: Grid = field(init=False, repr=False)
    height_cm: float | None = None
    weight_kg: float | None = None
    dicom_references: DicomReferences | None = None
    stack_error: str = "The study has no short-axis stack."
    """Why the reader found no stack."""

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            if name in ("cine", "grid"):
                raise NoShortAxisStackError(self.stack_error)
            raise AttributeError(name)

    @classmethod
    def from_views(cls, view_set: ViewSet, sha256: str, files: tuple[Path, ...]) -> Self:
        """Return the study of `view_set`, which was read from `files` with the content hash `sha256`."""
        entries = _describe_views(view_set.views)
        identities = "".join(sorted(entry["identity"] for entry in entries))
        provenance = {
            "format": view_set.format,
            "sha256": sha256,
            "identity": hashlib.sha256(identities.encode()).hexdigest(),
            "series": sorted({view.series for view in view_set.views if view.series is not None}),
            "long_axis": entries,
            "notes": list(view_set.notes),
        }
        return cls(
            provenance,
            files,
            long_axis=view_set.views,
            height_cm=view_set.height_cm,
            weight_kg=view_set.weight_kg,
            dicom_references=view_set.dicom_references,
        )


def compute_identity(voxels: Voxels) -> str:
    """Return a hash of the shape and values of (..., y, x) `voxels`, independent of their data type."""
    # A CRC of each image is many times faster than SHA-256, and the hash need not resist forgery.
    images = voxels.reshape(-1, *voxels.shape[-2:])
    checksums = [isal_zlib.crc32(np.ascontiguousarray(image, "<f4").data) for image in images]
    return hashlib.sha256(repr((voxels.shape, checksums)).encode()).hexdigest()


def build_provenance(
    cine: Cine, format: str, sha256: str, *, series: Sequence[int | None] = (), notes: Sequence[str] = ()
) -> dict[str, Any]:
    """Return `Study.provenance` for `cine`. `series` is the DICOM series number of each slice."""
    frame_count, slice_count, rows, columns = cine.voxels.shape
    return {
        "format": format,
        "sha256": sha256,
        "identity": compute_identity(cine.voxels),
        "series": sorted({number for number in series if number is not None}),
        "frames": frame_count,
        "matrix": [columns, rows],
        "pixel_mm": [round(float(length), 6) for length in cine.stack.pixel_mm],
        "slices": [
            {"position_mm": round(float(position), 3), "series": number}
            for position, number in zip(cine.stack.slice_mm, series or [None] * slice_count, strict=True)
        ],
        "long_axis": [],
        "notes": list(notes),
    }


def describe_skipped_views(view_count: int) -> list[str]:
    """Return the note on `view_count` views of a study that an option disables, or no note if it is 0."""
    note = f"The study's own long-axis cines ({view_count} found) are not used, as requested."
    return [note] if view_count else []


def _describe_views(views: Sequence[LongAxisView]) -> list[dict[str, Any]]:
    return [
        {"series": view.series, "frames": len(view.voxels), "identity": compute_identity(view.voxels)}
        for view in views
    ]
