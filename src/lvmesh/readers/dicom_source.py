"""References from DICOM results to their source images. Importing this does not import pydicom."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from lvmesh.arrays import Floats
from lvmesh.geometry.stack import Stack

if TYPE_CHECKING:
    from pydicom import Dataset

type Vector = tuple[float, ...]


@dataclass(frozen=True)
class SourceImage:
    study_uid: str = field(repr=False)
    series_uid: str = field(repr=False)
    sop_class: str
    sop_uid: str = field(repr=False)
    frame: int | None
    """The index in a multi-frame file, from 0."""
    same_pixels: bool
    """Whether the stack has this image's pixel grid, without resampling."""


@dataclass(frozen=True, eq=False)
class ImageLocation:
    """The position of any image of the study, in the patient and in the stack."""

    file_frame: int | None
    """The index in a multi-frame file, from 0."""
    series_uid: str = field(repr=False)
    series_number: int | None
    is_cine: bool
    """False for other contrasts, such as late enhancement."""
    position_mm: Vector
    orientation: Vector
    pixel_mm: Vector
    """(x, y)"""
    slice_index: int | None = None
    """None if the image is not part of the stack."""
    frames: tuple[int, ...] = ()
    """The frames that show the image, or else the one that is nearest in time."""
    is_shown: bool = False

    def transform_to_lps(self, points_px: Floats) -> Floats:
        """Return the (n, 3) positions in mm of (n, 2) `points_px`, counted from the first pixel's centre."""
        return np.asarray(self.position_mm + points_px * self.pixel_mm @ np.reshape(self.orientation, (2, 3)))


@dataclass(frozen=True, eq=False)
class DicomReferences:
    """What a structured report needs of its source images."""

    header: Dataset = field(repr=False)
    """The patient and study attributes of one image."""
    images: tuple[tuple[SourceImage, ...], ...]
    """Of a stack, indexed [frame][slice], with the nearest image where a slice was resampled in time. Of
    long-axis views, grouped by cine."""


@dataclass(frozen=True, eq=False)
class DicomSource(DicomReferences):
    stack: Stack
    """The geometry in the headers, before any spacing override."""
    locations: Mapping[str, Sequence[ImageLocation]] = field(default_factory=dict, repr=False)
    """By SOP instance UID, all images of the study. Empty if the source was recovered from a result."""
