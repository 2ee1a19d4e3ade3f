"""Learning a point distribution model from corresponding vertices, for a model file or for an atlas."""

import numpy as np

from lvmesh.anatomy.template import Template
from lvmesh.arrays import Floats
from lvmesh.geometry.similarity import Similarity
from lvmesh.model.shape import ShapeModel

ALIGNMENTS = 4
CHUNK_SIZE = 128
"""A cohort's shapes can take a gigabyte, so they are processed in chunks."""
MIN_VARIANCE_MM2 = 1e-3
MIN_VARIANCE_FRACTION = 1e-7
"""A mode with less variance, absolutely or relative to the first mode, is rounding error."""
MAX_EXACT_SAMPLES = 1000
OVERSAMPLING_MODES, POWER_STEPS = 40, 6
"""Parameters of the subspace iteration that is used above `MAX_EXACT_SAMPLES`."""


def fit_shape_model(shapes: Floats, template: Template, modes: int, *, keep_size: bool = False) -> ShapeModel:
    """Align (shape, vertex, 3) `shapes`, and return their principal components, without connections.

    `shapes` is overwritten with the residuals after the pose and the mean are removed.
    """
    mean = shapes.mean(axis=0, dtype=float)
    mean = (mean - mean.mean(axis=0)).astype(shapes.dtype)
    for _ in range(ALIGNMENTS):
        align_shapes(shapes, mean, keep_size=keep_size)
        mean = shapes.mean(axis=0, dtype=float).astype(shapes.dtype)
    shapes -= mean
    return ShapeModel(template, mean, *compute_principal_components(shapes, modes), np.empty((0, 2), int))


def align_shapes(shapes: Floats, mean: Floats, *, keep_size: bool) -> None:
    """Align (shape, vertex, 3) `shapes` to `mean` in place: rigidly if `keep_size`, else with scaling."""
    for start in range(0, len(shapes), CHUNK_SIZE):
        chunk = shapes[start : start + CHUNK_SIZE]
        # Undoing the pose of the mean on each shape leaves modes that hold no scale or rotation.
        pose = Similarity.from_points(mean, chunk)
        chunk[:] = pose.invert()(chunk)
        if keep_size:
            # Broadcasting along an axis of length 3 is several times slower than along a whole shape.
            middle = np.tile(mean.mean(axis=0, dtype=float).astype(mean.dtype), (len(mean), 1))
            chunk -= middle
            chunk *= np.cbrt(np.linalg.det(pose.linear))[:, None, None]
            chunk += middle


def compute_principal_components(centred: Floats, max_count: int) -> tuple[Floats, Floats]:
    """Orthonormal modes of (sample, ...) data, and their standard deviations."""
    rows = centred.reshape(len(centred), -1)
    rows = (
        rows if len(rows) <= MAX_EXACT_SAMPLES else _reduce_rows(rows, max_count + OVERSAMPLING_MODES)
    ).astype(float)
    # There are far fewer rows than coordinates, so the small Gram matrix is decomposed.
    variances, mixes = np.linalg.eigh(rows @ rows.T)
    min_variance = max(MIN_VARIANCE_MM2, MIN_VARIANCE_FRACTION * variances[-1])
    selected = np.flatnonzero(variances > min_variance)[::-1][:max_count]
    lengths = np.sqrt(variances[selected])
    modes = (mixes[:, selected].T @ rows / lengths[:, None]).reshape(len(selected), *centred.shape[1:])
    return modes.astype(np.float32), (lengths / np.sqrt(max(len(centred) - 1, 1))).astype(np.float32)


def _reduce_rows(rows: Floats, count: int) -> Floats:
    """Return `count` combinations of `rows` with the same leading components, by subspace iteration."""
    condensed: Floats = np.random.default_rng(0).standard_normal((count, rows.shape[1]), np.float32)
    for _ in range(POWER_STEPS):
        mixes = np.linalg.qr(rows @ condensed.T)[0]
        condensed = mixes.T @ rows
    return np.asarray(condensed)
