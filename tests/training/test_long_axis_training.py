"""Synthetic long-axis images, and `train --long-axis`."""

from dataclasses import replace

import numpy as np
import pytest
from support.studies import replace_voxels, run_command

from lvmesh.anatomy.long_axis_regions import (
    BACKGROUND,
    LEFT_ATRIUM,
    LEFT_CAVITY,
    MYOCARDIUM,
    REGION_NAMES,
    RIGHT_CAVITY,
    VIEW_NAMES,
)
from lvmesh.evidence.long_axis_framing import CLOSE_SHAPE
from lvmesh.geometry.cine import Cine
from lvmesh.model.file import load_model
from lvmesh.training.long_axis.planes import OTHER_VESSELS, LabelledHeart, Landmarks, draw_planes
from lvmesh.training.scan import LabelledScan

torch = pytest.importorskip("torch")


@pytest.fixture(scope="module")
def heart():
    """A spherical atrium on an ellipsoidal ventricle, whose axis is the last one."""
    x, y, z = np.indices((64, 64, 96)) - np.array([32, 32, 40]).reshape(3, 1, 1, 1)
    regions = np.zeros(x.shape, np.uint8)
    regions[(z >= 0) & ((x**2 + y**2) / 18**2 + z**2 / 50**2 < 1)] = MYOCARDIUM
    regions[(z >= 0) & ((x**2 + y**2) / 13**2 + z**2 / 46**2 < 1)] = LEFT_CAVITY
    regions[(z < 0) & (x**2 + y**2 + (z + 10) ** 2 < 15**2)] = LEFT_ATRIUM
    offsets = [(0, 0, 0), (22, 0, 0), (8, -11, 0), (8, -25, 4), (0, 0, 46), (15, 0, 40)]
    points = np.add(offsets, (32.0, 32, 40))
    return LabelledHeart(
        np.choose(regions, [0.1, 1, 0.3, 1, 1]).astype(np.float32), regions, Landmarks(*points)
    )


@pytest.fixture(scope="module")
def scans(phantom):
    return [LabelledScan("phantom", "phantom", "phantom", phantom.cine, phantom.labels)]


def test_planes_are_classified_by_their_angle_and_distance(heart):
    frames, classes = draw_planes(heart, 2000, np.random.default_rng(0))
    normals = frames[:, 3] / np.linalg.norm(frames[:, 3], axis=1, keepdims=True)
    apex_distances = np.abs(((heart.landmarks.apex - frames[:, 0]) * normals).sum(axis=1))
    assert classes.sum(axis=1) == pytest.approx(1, abs=1e-5)
    assert (classes[apex_distances > 12, -1] == 1).all()
    assert np.abs(normals[classes[:, VIEW_NAMES.index("four-chamber")] > 0.9, 1]).min() > 0.85


def test_samples_are_seeded_and_their_labels_lie_on_their_images(heart, scans):
    from lvmesh.training.long_axis.real_slices import extract_slices
    from lvmesh.training.long_axis.samples import SampleGenerator

    generator = SampleGenerator([heart], extract_slices(scans), torch.device("cpu"))
    batches = []
    for _ in range(2):
        torch.manual_seed(0)
        batches.append(generator.render_mixed_views(12, 0.5))
    batch = batches[0]
    assert torch.equal(batch.images, batches[1].images)
    assert batch.images.shape == (12, 1, *CLOSE_SHAPE)
    assert batch.regions.sum(dim=1).numpy() == pytest.approx(1, abs=1e-4)
    assert batch.views.sum(dim=1).numpy() == pytest.approx([1] * 10 + [0] * 2)
    for part in (slice(10), slice(10, None)):
        images, regions = batch.images[part], batch.regions[part]
        greys = (images * regions).sum(dim=(0, 2, 3)) / regions.sum(dim=(0, 2, 3))
        assert greys[LEFT_CAVITY] > 1.5 * greys[MYOCARDIUM]


def test_scans_without_a_right_ventricle_give_only_backgrounds(heart, scans):
    from lvmesh.training.long_axis.real_slices import extract_slices
    from lvmesh.training.long_axis.samples import SampleGenerator

    slices = extract_slices(
        [replace(scan, labels=scan.labels * (scan.labels != RIGHT_CAVITY)) for scan in scans]
    )
    assert len(slices.chests) > 0 == len(slices.images)
    batch = SampleGenerator([heart], slices, torch.device("cpu")).render_mixed_views(6, 0.5)
    assert batch.views.sum(dim=1).numpy() == pytest.approx(np.ones(6))


def test_real_slices_train_neither_the_atria_nor_the_view_class():
    from lvmesh.training.long_axis.loss import compute_loss
    from lvmesh.training.long_axis.samples import Batch

    def score(region, views):
        """Return the loss of predicting `region` and the first view class in an image of background."""
        maps, regions = torch.zeros(2, 1, len(REGION_NAMES), 8, 8)
        maps[:, region], regions[:, BACKGROUND] = 20, 1
        batch = Batch(torch.zeros(1, 1, 8, 8), regions, torch.tensor([views]), torch.ones(1, 1, 1, 1))
        return float(compute_loss(lambda _: (maps, torch.tensor([[20.0, 0, 0, 0]])), batch))

    real, synthetic = [0.0, 0, 0, 0], [1.0, 0, 0, 0]
    assert max(score(BACKGROUND, real), score(LEFT_ATRIUM, real), score(BACKGROUND, synthetic)) < 1e-3
    assert min(score(RIGHT_CAVITY, real), score(LEFT_ATRIUM, synthetic)) > 10


def test_open_leaflets_point_into_the_ventricle(heart):
    from lvmesh.training.long_axis.valves import draw_leaflets

    plane = torch.from_numpy(heart.regions[:, 32].T.copy()).long()
    regions = torch.nn.functional.one_hot(plane, 8).permute(2, 0, 1).float().expand(64, -1, -1, -1)
    torch.manual_seed(0)
    by_row = draw_leaflets(regions, torch.full((64, 1, 1, 1), 0.5)).sum(dim=(0, 1, 3))
    assert by_row[44:].sum() > 20 * by_row[:36].sum()


def test_added_veins_are_blood_beside_the_atrium_and_change_no_chamber(heart):
    from lvmesh.training.long_axis.veins import add_veins

    plane = torch.from_numpy(heart.regions[:, 32].T.copy()).long()
    regions = torch.nn.functional.one_hot(plane, 8).permute(2, 0, 1).float().expand(32, -1, -1, -1)
    images = torch.from_numpy(heart.image[:, 32].T.copy()).expand(32, 1, -1, -1)
    torch.manual_seed(0)
    painted, added = add_veins(images, regions, torch.full((32, 1, 1, 1), 0.5))
    is_vein = added[:, OTHER_VESSELS, None] > 0.99
    touches_atrium = torch.nn.functional.max_pool2d(regions[:, LEFT_ATRIUM, None], 3, 1, 1) * is_vein
    assert torch.equal(added[:, LEFT_CAVITY:OTHER_VESSELS], regions[:, LEFT_CAVITY:OTHER_VESSELS])
    assert painted[is_vein].min() > 0.9
    assert 16 <= is_vein.any(dim=(1, 2, 3)).sum() == touches_atrium.any(dim=(1, 2, 3)).sum() < 32


def test_flow_ghosts_form_a_band_in_some_images():
    from lvmesh.training.long_axis.appearance import draw_flow_ghosts

    torch.manual_seed(0)
    ghosts = draw_flow_ghosts(torch.ones(32, 1, *CLOSE_SHAPE), torch.full((32, 1, 1, 1), 0.77))
    fractions = (ghosts.norm(dim=1) > 0.03).float().mean(dim=(1, 2))
    assert 8 <= (fractions > 0.03).sum() == (fractions > 0).sum() <= 24
    assert fractions.max() < 0.4


@pytest.mark.parametrize("slice_order", [1, -1])
def test_a_basal_artefact_is_extracted_at_the_centre_in_units_of_blood(slice_order):
    from lvmesh.training.long_axis.flow_artefacts import PATCH_SIZE, extract_artefacts

    labels = np.zeros((12, 10, 80, 100), np.uint8)
    for index in range(1, 9):
        labels[:, index, 20 : 50 - 3 * index, 30:60] = LEFT_CAVITY
    voxels = 500 + 200.0 * labels
    voxels[3, 0, 56:64, 66:74] += 80
    voxels[5, 9, 56:64, 66:74] -= 100  # Beyond the apex.
    voxels[5, 9, 0, 0] = voxels[:, :, 0, 1] = 400
    cine = Cine.from_array(voxels[:, ::slice_order].T, spacing_mm=(1.4, 1.4, 10.0))
    patches = list(extract_artefacts(LabelledScan("a", "a", "a", cine, labels[:, ::slice_order])))
    assert patches[0][PATCH_SIZE // 2, PATCH_SIZE // 2] == pytest.approx(80 / 300, abs=0.01)
    assert not np.any(patches[1:])
    assert not list(
        extract_artefacts(LabelledScan("a", "a", "a", replace_voxels(cine, voxels[:2]), labels[:2]))
    )


def test_artefacts_cover_the_atrium_of_some_images(heart):
    from lvmesh.training.long_axis.flow_artefacts import PATCH_SIZE, add_artefacts

    plane = torch.from_numpy(heart.regions[:, 32].T.copy()).long()
    regions = torch.nn.functional.one_hot(plane, 7).permute(2, 0, 1).float().expand(64, -1, -1, -1)
    images, mm = torch.ones(64, 1, *plane.shape), torch.full((64, 1, 1, 1), 0.5)
    patches = torch.zeros(1, PATCH_SIZE, PATCH_SIZE)
    patches[:, 54:74, 54:74] = 0.5
    torch.manual_seed(0)
    changes = (add_artefacts(images, regions, mm, patches, 0.5) - images).abs()
    by_region = (changes * regions).sum(dim=(0, 2, 3)) / regions.sum(dim=(0, 2, 3))
    assert by_region[LEFT_ATRIUM] > 5 * by_region[LEFT_CAVITY]
    assert 10 <= changes.any(dim=(1, 2, 3)).sum() <= 44
    assert torch.equal(add_artefacts(images, regions, mm, patches[:0], 1), images)


def test_runs_are_averaged_with_their_normalisation_statistics():
    from lvmesh.training.long_axis.loss import create_network
    from lvmesh.training.long_axis.recipe import average_weights

    unets = [create_network((4, 4)) for _ in range(2)]
    for unet, value in zip(unets, (1, 5), strict=True):
        unet.load_state_dict({key: torch.full_like(old, value) for key, old in unet.state_dict().items()})
    assert all((weights == 3).all() for weights in average_weights(unets).state_dict().values())


def test_pool_draws_the_same_batches_after_resuming_at_a_checkpoint():
    from lvmesh.training.long_axis.pool import SamplePool
    from lvmesh.training.long_axis.samples import Batch
    from lvmesh.training.network.optimisation import CHECKPOINT_STEPS

    def render(count):
        images = torch.rand(count, 1, 8, 8)
        return Batch(images, images, torch.zeros(count, 4), torch.ones(count, 1, 1, 1))

    def draw_last_batch(first_step):
        pool = SamplePool(render, 2, 4, is_upright=False)
        for step in range(first_step, CHECKPOINT_STEPS + 3):
            torch.manual_seed(step)
            batch = pool.draw_batch()
        return batch

    assert torch.equal(draw_last_batch(0).images, draw_last_batch(CHECKPOINT_STEPS).images)


def test_command_replaces_only_the_long_axis_networks(shared_data, phantom_dataset, tmp_path):
    others = ["--exclude", "pat[01]?", "--exclude", "pat2[!4]"]
    process = run_command(
        "train", phantom_dataset, "--long-axis", "--whole-hearts", shared_data / "hvsmr", *others,
        "--fine-tune", "--steps", 2,
        "-o", tmp_path / "own.lvmesh",
    )  # fmt: skip
    assert process.returncode == 0, process.stderr
    trained, bundled = load_model(tmp_path / "own.lvmesh"), load_model()
    assert trained.networks.boundary.onnx == bundled.networks.boundary.onnx
    assert trained.long_axis.boundary.onnx != bundled.long_axis.boundary.onnx
    assert trained.record.recipe["long_axis"]["hearts"] == 1
    assert trained.record.recipe["long_axis"]["fine_tuned_from"] == bundled.record.recipe["long_axis"]
    maps, classes = trained.long_axis.boundary(np.random.default_rng(0).random((1, 1, *CLOSE_SHAPE)))
    assert (maps.sum(axis=1).mean(), classes.sum()) == pytest.approx((1, 1), abs=1e-4)


def test_directory_without_whole_hearts_is_rejected(phantom_dataset, tmp_path):
    process = run_command(
        "train", phantom_dataset, "--long-axis", "--whole-hearts", tmp_path, "-o", tmp_path / "own.lvmesh"
    )
    assert process.returncode != 0
    assert "holds no selected whole heart" in process.stderr
