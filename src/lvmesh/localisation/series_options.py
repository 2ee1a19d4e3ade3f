"""How a cine is to be read, whichever feature model reads it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lvmesh.adaptation.series import MIN_SERIES_FRAMES
from lvmesh.arrays import Bools
from lvmesh.errors import InputError
from lvmesh.geometry.cine import Cine, check_cine_size
from lvmesh.geometry.content import find_blank_slices
from lvmesh.geometry.timing import is_cyclic
from lvmesh.options import Options

MAX_FIELD_MM = 1500


@dataclass(frozen=True, eq=False)
class SeriesOptions:
    excluded: Bools
    """(slice,) left out on request, or blank. The mesh bridges them, and does not end in them."""
    series: bool = False
    """Whether the frames are consecutive, and many enough to support each other."""
    cyclic: bool = False
    exact: bool = False
    """Whether the evidence is a person's decision, which no neighbour may overrule."""
    pinned: tuple[int, ...] = ()
    """Frames that were named as ED or ES."""

    @classmethod
    def from_cine(cls, cine: Cine, options: Options, *, exact: bool) -> Self:
        frames, slices, rows, columns = cine.voxels.shape
        field_mm = max(columns * cine.stack.pixel_mm[0], rows * cine.stack.pixel_mm[1])
        check_cine_size(frames, slices)
        if field_mm > MAX_FIELD_MM:
            raise InputError(f"The field of view is {field_mm:.0f} mm; the limit is {MAX_FIELD_MM} mm.")
        options.check_against(frames, slices)
        excluded, series = np.isin(np.arange(slices), options.exclude_slices), frames >= MIN_SERIES_FRAMES
        if not exact:
            excluded |= find_blank_slices(cine.voxels).all(axis=0)
        pinned = tuple(frame for frame in (options.ed_frame, options.es_frame) if frame is not None)
        return cls(excluded, series, series and is_cyclic(cine), exact, pinned)
