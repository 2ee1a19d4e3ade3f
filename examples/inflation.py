"""Passive inflation of the mesh that `lvmesh volume-mesh RESULT -o heart` wrote. Writes `inflated.vtu`.

A pressure of 1 kPa fills the left ventricle, whose base is fixed. The wall is stiffer along its fibres. The
material is linear to keep the example short; a study of real filling needs a nonlinear one.
"""

import meshio
import numpy as np
import skfem
from scipy.sparse import diags_array
from scipy.sparse.linalg import cg
from skfem.helpers import ddot, sym_grad, trace

PRESSURE_KPA, SHEAR_KPA, LAME_KPA, FIBRE_KPA = 1.0, 15.0, 60.0, 60.0
LEFT_ENDOCARDIUM, BASE = 1, 3

heart, surfaces = meshio.read("heart/heart.xdmf"), meshio.read("heart/heart_surfaces.xdmf")
triangles, tags = surfaces.cells_dict["triangle"], surfaces.cell_data["surface"][0]
mesh = skfem.MeshTet(heart.points.T.copy(), heart.cells_dict["tetra"].T.copy())
basis = skfem.Basis(mesh, skfem.ElementVector(skfem.ElementTetP1()), intorder=1)
fibre = heart.cell_data["fibre"][0].T[..., None]
along_fibre = fibre[:, None] * fibre


@skfem.BilinearForm
def stiffness(u, v, _):
    strain, test = sym_grad(u), sym_grad(v)
    isotropic = 2 * SHEAR_KPA * ddot(strain, test) + LAME_KPA * trace(strain) * trace(test)
    return isotropic + FIBRE_KPA * ddot(strain, along_fibre) * ddot(test, along_fibre)


# Triangles face out of the wall, so the pressure pushes against their normals.
inner = triangles[tags == LEFT_ENDOCARDIUM]
a, b, c = heart.points[inner.T]
area_mm2 = np.zeros(heart.points.shape)
np.add.at(area_mm2, inner, -np.cross(b - a, c - a)[:, None] / 6)

held = basis.nodal_dofs[:, np.unique(triangles[tags == BASE])].ravel()
system = skfem.condense(stiffness.assemble(basis), PRESSURE_KPA * area_mm2.ravel(), D=held)
jacobi = diags_array(1 / system[0].diagonal())
displacement_mm = skfem.solve(*system, solver=lambda A, b: cg(A, b, M=jacobi)[0]).reshape(-1, 3)

gain_ml = (area_mm2 * displacement_mm).sum() / 1000
print(f"The cavity gains {gain_ml:.1f} mL")
meshio.write_points_cells("inflated.vtu", heart.points, heart.cells, {"displacement_mm": displacement_mm})
