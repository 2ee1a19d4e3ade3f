"""Activation times on the mesh that `lvmesh volume-mesh RESULT -o heart` wrote. Writes `activated.vtu`.

A wave starts on the lateral epicardium, and travels fastest along the fibres. Its arrival time T solves the
eikonal equation with diffusion, √(∇T·D∇T) − ε ∇·(D∇T) = 1, by Newton's method.
"""

import meshio
import numpy as np
import skfem
from skfem.helpers import dot, grad, mul

ALONG_MM_MS, ACROSS_MM_MS, DIFFUSION_MS = 0.6, 0.25, 4.0

heart = meshio.read("heart/heart.vtu")
mesh = skfem.MeshTet(heart.points.T.copy(), heart.cells_dict["tetra"].T.copy())
basis = skfem.Basis(mesh, skfem.ElementTetP1(), intorder=1)
fibre = heart.cell_data["fibre"][0].T[..., None]
D = ACROSS_MM_MS**2 * np.eye(3)[..., None, None] + (ALONG_MM_MS**2 - ACROSS_MM_MS**2) * fibre[:, None] * fibre

# The coordinates denote the same position in every heart.
at = heart.point_data
site = np.argmin((at["apicobasal"] - 0.6) ** 2 + (at["transmural"] - 1) ** 2 + np.cos(at["rotational"]))
distance_mm = np.linalg.norm(heart.points - heart.points[site], axis=1)
paced = np.flatnonzero(distance_mm < 6)


def compute_velocity(time):
    flux = mul(D, grad(time))
    return flux / np.sqrt(dot(flux, grad(time)) + 1e-9)


def weight_upwind(v, w):
    """Return the streamline-upwind (SUPG) test function, which keeps coarse meshes stable."""
    return v + w.h * dot(w.velocity, grad(v)) / (2 * ALONG_MM_MS)


@skfem.BilinearForm
def linearised(u, v, w):
    return dot(w.velocity, grad(u)) * weight_upwind(v, w) + DIFFUSION_MS * dot(mul(D, grad(u)), grad(v))


time_ms = distance_mm / ALONG_MM_MS
for _ in range(20):
    earlier_ms, wave = time_ms, compute_velocity(basis.interpolate(time_ms))
    system = (
        linearised.assemble(basis, velocity=wave),
        skfem.LinearForm(weight_upwind).assemble(basis, velocity=wave),
    )
    time_ms = skfem.solve(*skfem.condense(*system, D=paced))
    if np.abs(time_ms - earlier_ms).max() < 0.5:
        break
else:
    raise RuntimeError("Newton's method did not converge")

print(f"The last node is reached after {time_ms.max():.0f} ms")
meshio.write_points_cells("activated.vtu", heart.points, heart.cells, {"time_ms": time_ms})
