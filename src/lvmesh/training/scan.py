"""One labelled scan of a data set."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lvmesh.arrays import Floats, Labels
from lvmesh.geometry.cine import Cine
from lvmesh.readers import Study

UNLABELLED = 255


@dataclass(frozen=True, eq=False)
class LabelledScan:
    name: str
    patient: str
    group: str
    """Scans that share this stay on one side of any split: one patient's, and copies of the same images."""
    cine: Cine
    labels: Labels
    """(frame, slice, y, x) standard values. A structure that a frame lacks is unlabelled there."""
    phase: str | None = None
    """"ED" or "ES" for a single frame whose phase the data set states."""
    study: Study | None = None
    """The study that `cine` was read from. Other label files are resampled to its grid."""
    whole_field: bool = True
    """False where a result directory kept only the heart's surroundings, and the rest is blank."""
    source: str = ""
    """The name of the data set. Sampling and calibration balance the sources."""
    follows_acdc: bool = False
    """Whether the labels follow ACDC's convention, and so train that output head."""
    is_resliced: bool = False
    """Whether the scan was resliced from a 3D volume. Its extent is then exact, and its edges approximate."""
    contour_volumes_ml: Floats | None = None
    """(region, labelled frame) the volumes of the contours that `labels` were rasterised from, if any."""
    rough_right: Labels | None = None
    """(frame, slice, y, x) rough labels of a right ventricle that `labels` lack: 1 inside it, 0 outside it,
    and `UNLABELLED` throughout the other slices. They teach its base, but give no volume to compare with."""

    @property
    def labelled_frames(self) -> list[int]:
        return [int(frame) for frame in np.flatnonzero(self.labels.any(axis=(1, 2, 3)))]

    @cached_property
    def volume_hashes(self) -> tuple[str, ...]:
        """One for each labelled frame. From its sorted grey values, so that axis order does not matter."""
        volumes = (
            np.sort(self.cine.voxels[frame].astype("<f4"), axis=None) for frame in self.labelled_frames
        )
        return tuple(hashlib.sha256(volume.data).hexdigest()[:16] for volume in volumes)
