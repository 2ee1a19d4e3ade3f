"""NIfTI writers for `labels.nii.gz` and, for DICOM input, the matching `image.nii.gz`."""

from pathlib import Path

import numpy as np
from isal import igzip
from nibabel.nifti1 import Nifti1Header

from lvmesh.arrays import Floats, Labels, Voxels
from lvmesh.outputs.file_names import IMAGE, LABELS
from lvmesh.readers import Study
from lvmesh.readers.grid import copy_header_geometry

COMPRESSION_LEVEL = 1


def write_labels(study: Study, labels: Labels, directory: Path) -> None:
    """Write (frame, slice, y, x) `labels` on the grid of `study`, into a directory that exists."""
    if labels.shape[1:] != study.cine.stack.shape:
        raise ValueError(f"labels of shape {labels.shape} do not lie on a {study.cine.stack.shape} stack")
    _write_on_grid(study, labels.astype(np.uint8, copy=False), directory / LABELS)


def write_image(study: Study, directory: Path) -> None:
    _write_on_grid(study, study.cine.voxels, directory / IMAGE)


def build_nifti_header(shape: tuple[int, ...], affine: Floats, times_ms: Floats | None) -> Nifti1Header:
    """Return a header for (x, y, slice[, frame]) `shape` with the RAS `affine` and the mean frame step."""
    header = Nifti1Header()
    header.set_data_shape(shape)
    header.set_sform(affine, "scanner")
    header.set_qform(affine, "scanner")
    header.set_xyzt_units("mm")
    if times_ms is not None and len(times_ms) > 1:
        header["pixdim"][4], header["toffset"] = np.diff(times_ms).mean(), times_ms[0]
        header.set_xyzt_units("mm", "msec")
    return header


def write_nifti(header: Nifti1Header, voxels: Voxels, path: Path) -> None:
    """Write `voxels`, whose axes are those of `header` in reverse, as a gzipped NIfTI file."""
    header.set_data_dtype(voxels.dtype)
    # Omit the file name and modification time from the gzip header, so that the output is reproducible.
    with path.open("wb") as file, igzip.IGzipFile("", "wb", COMPRESSION_LEVEL, file, mtime=0) as stream:
        header.write_to(stream)
        for frame in voxels:
            stream.write(frame.tobytes())


def _write_on_grid(study: Study, voxels: Voxels, path: Path) -> None:
    grid = study.grid
    shape = (*grid.shape, len(voxels)) if len(voxels) > 1 else grid.shape
    if grid.nifti is None:
        header = build_nifti_header(shape, grid.affine, study.cine.times_ms)
    else:
        header = copy_header_geometry(grid.nifti)
        if np.prod(header.get_data_shape()) != np.prod(shape):
            header.set_data_shape(shape)
            header["pixdim"] = grid.nifti["pixdim"]
    write_nifti(header, grid.to_file(voxels), path)
