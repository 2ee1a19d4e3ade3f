"""The outputs of the long-axis views: an image and its labels for each, and a table of the valve hinges."""

from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from lvmesh.geometry.long_axis import LongAxisView
from lvmesh.outputs.labels import build_nifti_header, write_nifti
from lvmesh.outputs.table import write_csv
from lvmesh.tracking.values import TrackedView
from lvmesh.tracking.view_labels import rasterise_view

HINGE_COLUMNS = ("view", "valve", "side", "frame", "time_ms", "column", "row", "x_mm", "y_mm", "z_mm")


def write_views(views: Sequence[TrackedView], sources: Sequence[LongAxisView], directory: Path) -> None:
    """Write NAME_image.nii.gz and NAME_labels.nii.gz for each of `views`, and hinges.csv, to `directory`.

    `sources` are the study's long-axis cines, which `TrackedView.source` indexes.
    """
    directory.mkdir(parents=True, exist_ok=True)
    hinge_rows = []
    for view in views:
        source = sources[view.source]
        frame_count, height, width = source.voxels.shape
        affine = source.to_patient @ np.diag([*source.pixel_mm, source.slice_step_mm, 1])
        for kind, voxels in (("image", source.voxels), ("labels", rasterise_view(view, source))):
            header = build_nifti_header((width, height, 1, frame_count), affine, source.times_ms)
            write_nifti(header, voxels, directory / f"{view.name}_{kind}.nii.gz")
        hinge_rows += [dict(zip(HINGE_COLUMNS, values, strict=True)) for values in _list_hinges(view, source)]
    write_csv(directory / "hinges.csv", HINGE_COLUMNS, hinge_rows)


def _list_hinges(view: TrackedView, source: LongAxisView) -> Iterator[list[Any]]:
    """Yield the values of `HINGE_COLUMNS` for each hinge of `view` that was found, in every frame."""
    for (valve, hinges_mm), side, frame in product(view.hinges_mm.items(), (0, 1), range(len(source.voxels))):
        if np.isfinite(point_mm := hinges_mm[frame, side]).all():
            time_ms = None if source.times_ms is None else float(source.times_ms[frame])
            pixel, ras_mm = point_mm / source.pixel_mm, source.to_patient[:3] @ [*point_mm, 0, 1]
            yield [view.name, valve, side, frame, time_ms, *pixel.tolist(), *ras_mm.tolist()]
