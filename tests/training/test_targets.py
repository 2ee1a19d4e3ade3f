import numpy as np
import pytest

from lvmesh.errors import InputError
from lvmesh.geometry.stack import CAVITY, MYOCARDIUM, RIGHT_VENTRICLE
from lvmesh.training.dataset import Selection
from lvmesh.training.network.targets import (
    ACDC_HEAD,
    INCLUSIVE_HEAD,
    add_rough_right,
    build_labelled_targets,
    build_unlabelled_targets,
    split_regions,
)
from lvmesh.training.scan import LabelledScan
from lvmesh.training.whole_heart_stacks import WholeHeart, read_resliced_hearts, reslice_heart

ENDO, EPI, RIGHT = range(3)


def create_labels(first_slice, values=(CAVITY, MYOCARDIUM, RIGHT_VENTRICLE)):
    labels = np.zeros((10, 1, 3), np.uint8)
    labels[first_slice:9, 0, : len(values)] = values
    return labels


def build_targets(labels, predicted_labels, *, follows_acdc=False, separate_heads=True):
    scan = LabelledScan("a", "a", "a", None, labels[None], follows_acdc=follows_acdc)
    regions, predicted = (split_regions(values).astype(np.float32) for values in (labels, predicted_labels))
    return build_labelled_targets(scan, labels, regions, predicted, separate_heads=separate_heads)


def test_the_slice_above_acdcs_base_does_not_bind_the_inclusive_head():
    targets = build_targets(create_labels(3), create_labels(3), follows_acdc=True)
    assert (targets.weights[:, ACDC_HEAD] == 1).all()
    assert np.flatnonzero(targets.weights[:, INCLUSIVE_HEAD, ENDO] == 0).tolist() == [2]
    assert targets.is_approximate[3:, INCLUSIVE_HEAD, ENDO].all()


def test_an_outflow_slice_is_cavity_only_for_the_inclusive_head():
    targets = build_targets(create_labels(3, [CAVITY]), create_labels(4))
    assert (
        targets.masks[3, :, ENDO].max(axis=(1, 2)).tolist() == [0, 1]
        and (targets.weights[3, :, ENDO] > 0).all()
    )


def test_predictions_fill_in_missing_structures_but_never_the_atrium():
    targets = build_targets(create_labels(3, [CAVITY]), create_labels(1), separate_heads=False)
    assert targets.masks[5, :, EPI:].sum() == 6 and (targets.weights[5, :, EPI:] == 0.5).all()
    assert not targets.masks[:3, :, :RIGHT].any() and (targets.weights[:3, :, :RIGHT] == 1).all()


def test_a_rough_right_base_binds_only_the_inclusive_head():
    predicted = split_regions(create_labels(4)).astype(np.float32)
    targets = build_targets(create_labels(3, [CAVITY]), create_labels(4))
    rough = split_regions(create_labels(2))[:, RIGHT].astype(np.float32)
    add_rough_right(targets, rough, np.isin(np.arange(10), (0, 2, 3)), predicted)
    assert targets.weights[:, INCLUSIVE_HEAD, RIGHT].tolist() == [1, 0, 1, 1, *[0.5] * 6]
    assert targets.masks[:, :, RIGHT].max(axis=(2, 3)).argmax(axis=0).tolist() == [4, 2]


def test_an_unlabelled_frame_is_bound_only_where_ed_and_es_agree():
    predicted = split_regions(create_labels(1)).astype(np.float32)
    targets = build_unlabelled_targets(np.array([[2, 8], [4, 7]]), predicted, separate_heads=True)
    assert np.flatnonzero(targets.weights[:, INCLUSIVE_HEAD, ENDO]).tolist() == [0, 1, 4, 5, 6, 7]
    assert not targets.masks[:2, :, ENDO].any()


def test_reslices_of_an_ellipsoid_have_its_volume_and_run_from_above_the_base():
    x, y, z = np.indices((70, 60, 90)) * 2.0
    left, right = (
        ((x - centre) / 24) ** 2 + ((y - 60) / 24) ** 2 + ((z - 60) / 80) ** 2 < 1 for centre in (45, 100)
    )
    labels = np.select([left & (z >= 60), right & (z >= 60), left & (z > 30)], [1, 2, 3]).astype(np.uint8)
    heart = WholeHeart((labels > 0).astype(np.float32), labels, np.diag([2.0, 2, 2, 1]))
    scans = list(reslice_heart(heart, "a", 3, augment=False))
    volumes = [
        (scan.labels == CAVITY).sum(axis=(0, 2, 3)) * scan.cine.stack.pixel_area_mm2 @ scan.cine.stack.slab_mm
        for scan in scans
    ]
    assert np.mean(volumes) == pytest.approx(8 * (labels == 1).sum(), rel=0.08)
    assert all(not scan.labels[0, :2].any() and scan.cine.voxels[0, 1].any() for scan in scans)


def test_a_directory_of_thick_slices_is_refused(phantom_dataset):
    with pytest.raises(InputError, match="isotropic 3D volume"):
        read_resliced_hearts(phantom_dataset, Selection(), 0, print)
