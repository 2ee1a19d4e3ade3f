"""NIfTI-1 and NIfTI-2, optionally gzipped. nibabel parses the header, and the faster ISA-L inflates."""

import io
import math
import re
from contextlib import suppress
from typing import Any, cast

import numpy as np
from nibabel.nifti1 import Nifti1Header
from nibabel.nifti2 import Nifti2Header

from lvmesh.arrays import Floats, Voxels
from lvmesh.geometry.affine import (
    compute_axis_lengths,
    find_spacing_error,
    is_oblique,
    is_valid_affine,
    rescale_axes,
)
from lvmesh.readers.files import FileError, InputFile
from lvmesh.readers.grid import Grid
from lvmesh.readers.limits import MAX_ZIP_MEMBER_BYTES
from lvmesh.readers.volumes.formats import PAIR_SUFFIXES
from lvmesh.readers.volumes.sidecars import get_stem, read_repetition_time_ms
from lvmesh.readers.volumes.volume import (
    Volume,
    build_colour_error,
    check_file_size,
    is_cardiac_cycle,
    split_shape,
)

CONVERTER_DESCRIPTION = re.compile(rb"TE=[\d.]+;(Time|sec)=")
"""The start of the `descrip` field that dcm2niix writes."""
CHUNK_BYTES = 1 << 21
SAME_SPACING_TOLERANCE = 0.01
COLOUR_INTENTS = (2003, 2004)
# Keyed by the codes in xyzt_units. nibabel's lookup fails on the stray bits that some writers set there.
MM_PER_UNIT, SPACE_UNIT_BITS = {1: 1000.0, 2: 1.0, 3: 0.001}, 0b000111
MS_PER_UNIT, TIME_UNIT_BITS = {0: 1000.0, 8: 1000.0, 16: 1.0, 24: 0.001}, 0b111000
"""With no unit code the step is in seconds, as in UK Biobank. A placeholder of 1 is then implausible."""


def read_header(file: InputFile) -> Volume:
    """Parse the header of `file`, without reading its voxels."""
    with file.open_decompressed() as stream:
        start = stream.read(Nifti2Header.sizeof_hdr)
    header_class: Any = Nifti2Header if Nifti2Header.may_contain_header(start) else Nifti1Header
    header = header_class(start[: header_class.sizeof_hdr], check=False)
    is_pair = file.name.lower().endswith(PAIR_SUFFIXES)
    if header["magic"] not in (
        header_class.single_magic,
        header_class.pair_magic if is_pair else header_class.single_magic,
    ):
        if is_pair and header["sizeof_hdr"] == header_class.sizeof_hdr:
            raise FileError(
                file, "is in Analyze format, which has no reliable geometry: convert it to NIfTI."
            )
        raise ValueError("not a NIfTI header")
    files = (file, _find_image_file(file)) if is_pair else (file,)
    offset = max(int(header["vox_offset"]), 0 if is_pair else header_class.single_vox_offset)
    dtype = header.get_data_dtype()
    if dtype.names or header["intent_code"] in COLOUR_INTENTS:
        raise build_colour_error(file)
    if dtype.kind not in "iuf":
        raise FileError(file, f"holds NIfTI data type {header['datatype']}, not real grey values.")
    lengths = header.get_data_shape()
    check_file_size(lengths, file)
    shape, frames = split_shape(lengths, file)
    affine, spacing_notes, spacing_concerns = _select_affine(header, shape)
    times_ms = None if _is_repetition_time_step(header, file) else _parse_times_ms(header)
    is_unit_assumed = not int(header["xyzt_units"]) & TIME_UNIT_BITS and is_cardiac_cycle(times_ms)
    return Volume(
        "NIfTI",
        files,
        Grid(shape, affine, nifti=header),
        frames,
        decode=lambda: _read_voxels(files[-1], offset, header, math.prod(lengths)),
        times_ms=times_ms,
        notes=("The header's time step has no unit, and is taken as seconds.",) if is_unit_assumed else (),
        spacing_notes=spacing_notes,
        spacing_concerns=spacing_concerns,
    )


def _find_image_file(header: InputFile) -> InputFile:
    """Return the .img file that belongs to the .hdr file `header`."""
    names = (get_stem(header) + suffix for suffix in (".img", ".img.gz", ".IMG"))
    for image in map(header.get_sibling, names):
        if image.location.is_file():
            return image
    raise FileError(header, "is a header whose .img file does not exist.")


def _read_voxels(file: InputFile, offset: int, header: Nifti1Header, count: int) -> Voxels:
    values = np.empty(count, header.get_data_dtype())
    with file.open_decompressed() as stream:
        stream.seek(offset)
        # Read in chunks, because gzip makes a temporary copy of each read.
        for chunk in np.array_split(values.view(np.uint8), 1 + values.nbytes // CHUNK_BYTES):
            if cast(io.BufferedIOBase, stream).readinto(chunk.data) != len(chunk):
                raise EOFError
        # gzip verifies its checksum only at the end of the stream, which can be after the voxels.
        for _ in range(MAX_ZIP_MEMBER_BYTES // CHUNK_BYTES):
            if not stream.read(CHUNK_BYTES):
                break
    slope, intercept = np.nan_to_num([header["scl_slope"], header["scl_inter"]]).astype(np.float32)
    if slope == 0 or (slope, intercept) == (1, 0):
        return values
    scaled: Voxels = np.multiply(values, slope, dtype=np.float32)
    scaled += intercept
    return scaled


def _parse_times_ms(header: Nifti1Header) -> Floats | None:
    ms_per_unit = MS_PER_UNIT.get(int(header["xyzt_units"]) & TIME_UNIT_BITS)
    step, start = float(header["pixdim"][4]), float(header["toffset"])
    if ms_per_unit is None or not math.isfinite(step + start):
        return None
    return (start + step * np.arange(header["dim"][4], dtype=float)) * ms_per_unit


def _is_repetition_time_step(header: Nifti1Header, file: InputFile) -> bool:
    """Return whether pixdim[4] is the sequence's repetition time, as neuroimaging converters write it."""
    if CONVERTER_DESCRIPTION.match(header["descrip"].item()):
        return True
    stated_ms, times_ms = read_repetition_time_ms(file), _parse_times_ms(header)
    if stated_ms is None or times_ms is None or len(times_ms) < 2:
        return False
    return math.isclose(times_ms[1] - times_ms[0], stated_ms, rel_tol=SAME_SPACING_TOLERANCE)


def _select_affine(
    header: Nifti1Header, shape: tuple[int, ...]
) -> tuple[Floats, tuple[str, ...], tuple[str, ...]]:
    """Return (affine, notes, concerns). The sform has priority, unless pixdim contradicts it."""
    mm_per_unit = MM_PER_UNIT.get(int(header["xyzt_units"]) & SPACE_UNIT_BITS, 1.0)
    to_mm = np.diag([mm_per_unit] * 3 + [1.0])
    pixdim = np.abs(header["pixdim"][1:4].astype(float))
    pixdim[~np.isfinite(pixdim) | (pixdim == 0)] = 1
    sform, qform = header.get_sform(), _build_qform(header, pixdim)
    has_sform = header["sform_code"] > 0 and is_valid_affine(sform)
    has_qform = header["qform_code"] > 0 and is_valid_affine(qform)
    if not has_qform:
        qform = rescale_axes(sform, pixdim) if has_sform else np.diag([*pixdim, 1.0])
    qform = to_mm @ qform
    if not has_sform:
        return qform, (), ()
    sform = to_mm @ sform
    if np.allclose(
        compute_axis_lengths(sform), compute_axis_lengths(qform), rtol=SAME_SPACING_TOLERANCE, atol=0
    ):
        if is_oblique(qform) and not is_oblique(sform):
            return qform, ("The sform has no true orientation, so the qform is used.",), ()
        return sform, (), ()
    if not _has_plausible_spacing(qform, shape):
        return sform, ("The header's pixdim cannot be true, so the spacing comes from the sform.",), ()
    if not _has_plausible_spacing(sform, shape):
        return qform, ("The sform's scale cannot be true, so the spacing comes from pixdim.",), ()
    pixdim_text, sform_text = (
        " × ".join(f"{step:.3g}" for step in compute_axis_lengths(affine)) for affine in (qform, sform)
    )
    concern = (
        f"The header gives different spacings: {pixdim_text} mm in pixdim, which is used, "
        f"and {sform_text} mm in the sform. Give the true one with --spacing."
    )
    return rescale_axes(sform, compute_axis_lengths(qform)) if is_oblique(sform) else qform, (), (concern,)


def _build_qform(header: Nifti1Header, pixdim: Floats) -> Floats:
    """Return the (4, 4) qform with the spacing `pixdim`, or zeros if its quaternion is invalid."""
    repaired = header.copy()
    repaired["pixdim"][:4] = -1 if header["pixdim"][0] < 0 else 1, *pixdim
    with suppress(ValueError):
        return np.asarray(repaired.get_qform())
    return np.zeros((4, 4))


def _has_plausible_spacing(affine: Floats, shape: tuple[int, ...]) -> bool:
    lengths = compute_axis_lengths(affine)
    *in_plane, slice_axis = np.argsort(lengths, kind="stable")
    error = find_spacing_error(lengths[in_plane].tolist(), lengths[slice_axis], shape[slice_axis])
    return error is None and not np.allclose(lengths, 1)
