"""A statistical shape atlas of a cohort: the paper's point distribution model, of ED and ES together."""

from lvmesh.atlas.model import Atlas, load_atlas
from lvmesh.atlas.run import build_atlas
from lvmesh.atlas.scores import Scores

__all__ = ["Atlas", "Scores", "build_atlas", "load_atlas"]
