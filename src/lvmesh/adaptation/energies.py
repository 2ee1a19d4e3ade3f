"""The energy terms. Each is Σ w (Av − b)², and so adds AᵀWA and AᵀWb to one linear system.

Vertices are laid out as (vertex, frame, axis): x, y and z share every matrix, and frames share all but one.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import sparse

from lvmesh.adaptation.detection import SurfacePoints
from lvmesh.anatomy.template import Template
from lvmesh.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Energy:
    """A quadratic energy as its normal equations: `product(v) = right_side` at the minimum."""

    product: Callable[[Floats], Floats]
    right_side: Floats
    diagonal: Floats
    """The diagonal of the matrix, which broadcasts against the vertices."""


def build_external_energy(points: SurfacePoints, template: Template, frames: int) -> Energy:
    """Eq. 2: Σ w (x̃ − x)², the distance of the mesh from the detected `points`."""
    (count, corners), axes = points.vertices.shape, points.target_mm.shape[1]
    shape = (template.vertex_count, frames, axes)
    sqrt_weight = np.sqrt(points.weight).astype(np.float32)
    entries = (points.barycentric * sqrt_weight[:, None]).astype(np.float32).ravel()
    columns = (points.vertices * frames + points.frame[:, None]).ravel().astype(np.int32)
    # Each axis has its own rows, because SciPy multiplies one long vector twice as fast as two short ones.
    design = sparse.csr_array(
        (
            np.tile(entries, axes),
            (columns * axes + np.arange(axes, dtype=np.int32)[:, None]).ravel(),
            np.arange(axes * count + 1, dtype=np.int32) * corners,
        ),
        (axes * count, math.prod(shape)),
    )
    design_transposed = design.T
    return Energy(
        lambda v: (design_transposed @ (design @ v.ravel())).reshape(shape),
        (design_transposed @ (sqrt_weight * points.target_mm.T.astype(np.float32)).ravel()).reshape(shape),
        np.bincount(columns, entries * entries, template.vertex_count * frames)
        .astype(np.float32)
        .reshape(-1, frames, 1),
    )


@cache
def build_internal_stiffness(template: Template) -> sparse.csr_array:
    """Eqs. 3 and 5: Σ_j Σ_{k ∈ N(j)} (v_j − v_k − sRṽ_jk)², in which each edge appears twice."""
    return 2 * _build_laplacian(template.edges, template)


def build_connection_stiffness(connections: Ints, template: Template) -> sparse.csr_array:
    """Eq. 6: Σ_{j ∈ C} (v_j^epi − v_k(j)^endo − sRṽ_jk)² over (connection, 2) vertex pairs."""
    return _build_laplacian(connections, template)


def build_shape_energy(stiffness: sparse.csr_array, reference: Floats) -> Energy:
    """αE_int + βE_conn, from their weighted `stiffness` and the posed shape sRṽ in `reference`."""

    def apply_matrix(vertices: Floats) -> Floats:
        return np.asarray(stiffness @ vertices.reshape(len(vertices), -1)).reshape(vertices.shape)

    return Energy(apply_matrix, apply_matrix(reference), stiffness.diagonal()[:, None, None])


def build_temporal_energy(motion: Floats, weight: float, *, cyclic: bool) -> Energy:
    """γ Σ_t (acceleration of v − M)². A penalty on velocity would reduce the contraction and raise ESV."""
    frames, axes = motion.shape[1:]
    identity = np.eye(frames, dtype=np.float32)
    second_difference = np.roll(identity, 1, axis=1) - 2 * identity + np.roll(identity, -1, axis=1)
    second_difference = second_difference if cyclic else second_difference[1:-1]
    temporal_matrix = np.float32(weight) * second_difference.T @ second_difference
    axis_matrix = np.kron(temporal_matrix, np.eye(axes, dtype=np.float32))

    def apply_matrix(vertices: Floats) -> Floats:
        return np.asarray(vertices.reshape(len(vertices), -1) @ axis_matrix).reshape(vertices.shape)

    return Energy(apply_matrix, apply_matrix(motion), temporal_matrix.diagonal()[:, None])


def _build_laplacian(pairs: Ints, template: Template) -> sparse.csr_array:
    signs = np.tile(np.array([1, -1], np.float32), len(pairs))
    differences = sparse.csr_array(
        (signs, pairs.ravel(), np.arange(len(pairs) + 1) * 2), (len(pairs), template.vertex_count)
    )
    return sparse.csr_array(differences.T @ differences)
