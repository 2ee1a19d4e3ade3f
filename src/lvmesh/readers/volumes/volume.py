"""A volume file of any format, and the rules that identify its axes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from lvmesh.arrays import Floats, Voxels
from lvmesh.errors import InputError
from lvmesh.geometry.affine import compute_axis_lengths, is_oblique, is_short_axis_normal
from lvmesh.geometry.cine import MAX_FRAMES, MAX_SLICES
from lvmesh.options import Phase
from lvmesh.readers.files import FileError, InputFile, wrap_parser_errors
from lvmesh.readers.grid import Grid
from lvmesh.readers.limits import find_size_error
from lvmesh.readers.volumes.layout import check_layout

THICK_RATIO = 1.25
SHORT_RATIO = 2.0
MAX_PIXEL_ASPECT = 2.0
STEP_RANGE_MS = (4.0, 500.0)
CINE_RANGE_MS = (200.0, 3000.0)
MAX_LABEL_VALUES = 16
"""Even a scan that is quantised to 5 bits has more grey values."""
SAMPLE_STEP = 7
MIN_CHEST_FIELD_MM = 290


@dataclass(frozen=True, eq=False)
class Volume:
    """The parsed header of a volume file, with a function that decodes its voxels."""

    format: str
    files: tuple[InputFile, ...]
    """The header file, followed by any separate data files."""
    grid: Grid
    frames: int
    decode: Callable[[], Voxels]
    times_ms: Floats | None = None
    """(frame,) as in the header, which may be a placeholder."""
    may_be_cropped: bool = False
    """Whether the format can hold only the bounding box of a segmentation, as 3D Slicer's does."""
    segment_values: Mapping[str, int] = field(default_factory=dict)
    """The label value of each named segment."""
    slice_axis: int | None = None
    """Which of i, j and k is the slice axis, if that is known other than from the header."""
    uneven_slice_mm: Floats | None = None
    """(slice,) true positions from 0, if the slices are separate files with uneven gaps."""
    notes: tuple[str, ...] = ()
    concerns: tuple[str, ...] = ()
    spacing_notes: tuple[str, ...] = ()
    spacing_concerns: tuple[str, ...] = ()
    """Notes and review reasons about the header's spacing, which do not apply if the user gives one."""
    phases: tuple[Phase | None, ...] = ()
    height_cm: float | None = None
    weight_kg: float | None = None

    def load(self) -> Voxels:
        """Return the (frame, k, j, i) voxels."""
        with wrap_parser_errors(self.files[-1]):
            return self.decode().reshape(self.frames, *self.grid.shape[::-1])

    def load_as_cine(self) -> Voxels:
        """Return the voxels as (frame, slice, y, x), by `axes`."""
        return self.load().transpose(0, *(3 - axis for axis in reversed(self.axes)))

    @cached_property
    def axes(self) -> tuple[int, int, int]:
        """Which of i, j and k are x, y and the slice axis."""
        shape = self.grid.shape
        singleton_axis = next((axis for axis in (2, 1, 0) if shape[axis] == 1), None)
        lengths_mm = compute_axis_lengths(self.grid.affine)
        axes = find_thickest_axis(lengths_mm), find_shortest_axis(shape)
        # In an (x, y, frame) file the third step is arbitrary, so a rectangular pixel can have the longest.
        order = 1 if lengths_mm.max() > MAX_PIXEL_ASPECT * np.median(lengths_mm) else -1
        return order_cine_axes(singleton_axis, self.slice_axis, *axes[::order])

    @property
    def slice_count(self) -> int:
        return self.grid.shape[self.axes[2]]

    @cached_property
    def normal(self) -> Floats:
        """(3,) unit normal of the slices in RAS."""
        normal = np.cross(*self.grid.affine[:3, list(self.axes[:2])].T)
        return np.asarray(normal / np.linalg.norm(normal))

    @property
    def is_short_axis(self) -> bool:
        """Whether the header has a true orientation that is typical of a short-axis plane."""
        return is_oblique(self.grid.affine) and is_short_axis_normal(self.normal)

    @property
    def plausible_times_ms(self) -> Floats | None:
        """`times_ms` if they can be those of one cardiac cycle, else None."""
        is_complete = self.times_ms is not None and len(self.times_ms) == self.frames
        return self.times_ms if is_complete and is_cardiac_cycle(self.times_ms) else None


@contextmanager
def explain_by_layout(volume: Volume) -> Iterator[None]:
    """Replace an `InputError` by that of `check_layout`, if `volume` has misplaced axes that caused it."""
    try:
        yield
    except InputError:
        if volume.frames <= MAX_FRAMES and volume.slice_count <= MAX_SLICES:
            voxels = None
            with suppress(FileError):
                voxels = volume.load_as_cine()
            if voxels is not None and not is_label_image(voxels):
                check_layout(voxels)
        raise


def is_cardiac_cycle(times_ms: Floats | None) -> bool:
    """Return whether the step and the duration of (frame,) `times_ms` are plausible for one cycle."""
    if times_ms is None or len(times_ms) < 2:
        return False
    steps = np.diff(times_ms)
    is_step_plausible = ((STEP_RANGE_MS[0] <= steps) & (steps <= STEP_RANGE_MS[1])).all()
    return bool(is_step_plausible and CINE_RANGE_MS[0] <= steps.mean() * len(times_ms) <= CINE_RANGE_MS[1])


def has_placeholder_pixels(pixel_mm: Sequence[float], shape: Sequence[int], is_oriented: bool) -> bool:
    """Return whether pixels of exactly 1 mm, with no orientation, make an image too small for a chest."""
    return not is_oriented and tuple(pixel_mm) == (1, 1) and max(shape) < MIN_CHEST_FIELD_MM


def split_shape(shape: Sequence[int], file: InputFile) -> tuple[tuple[int, ...], int]:
    """Return ((i, j, k), frame count) of a `shape` with the spatial axes first, ignoring extra unit axes."""
    extra_lengths = [int(length) for length in shape[3:] if length > 1]
    if len(extra_lengths) > 1:
        raise FileError(file, f"has {3 + len(extra_lengths)} axes, but a cine has three and time.")
    return tuple(int(length) for length in (*shape, 1, 1)[:3]), extra_lengths[0] if extra_lengths else 1


def check_file_size(shape: Sequence[int], file: InputFile) -> None:
    """Raise `FileError` if the `shape` in the header of `file` is empty or over the limits."""
    if error := find_size_error(shape):
        raise FileError(file, error)


def is_label_image(voxels: Voxels) -> bool:
    """Return whether `voxels` have at most `MAX_LABEL_VALUES` values, and over half have the lowest."""
    # A subsample is sufficient to identify a scan.
    sample = voxels[(slice(None, None, SAMPLE_STEP),) * voxels.ndim]
    if len(np.unique(sample)) > MAX_LABEL_VALUES:
        return False
    values, counts = np.unique(voxels, return_counts=True)
    return bool(1 < len(values) <= MAX_LABEL_VALUES and counts[0] > voxels.size / 2)


def build_colour_error(file: InputFile) -> InputError:
    return FileError(file, "is a colour image, such as a screenshot, not a scan's grey values.")


def find_thickest_axis(lengths: Floats) -> int | None:
    """Return the axis whose step in (3,) `lengths` exceeds the others by `THICK_RATIO`, if there is one."""
    _, second, first = np.argsort(lengths)
    return int(first) if lengths[first] > THICK_RATIO * lengths[second] else None


def find_shortest_axis(shape: Sequence[int]) -> int | None:
    """Return the axis of `shape` that is shorter than the others by `SHORT_RATIO`, if there is one."""
    first, second, _ = map(int, np.argsort(shape))
    return first if SHORT_RATIO * shape[first] <= shape[second] else None


def order_cine_axes(*slice_axes: int | None) -> tuple[int, int, int]:
    """Return the file's axes for (x, y, slice), by the first of `slice_axes` that is not None, or else 2."""
    slice_axis = next((axis for axis in slice_axes if axis is not None), 2)
    x, y = (axis for axis in range(3) if axis != slice_axis)
    return x, y, slice_axis
