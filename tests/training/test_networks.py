from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage
from support.studies import save_frames

import lvmesh
from lvmesh.evaluation.metrics import compute_dice
from lvmesh.evidence.views import INSIDE_RV, IS_MIRRORED, POSED
from lvmesh.phantom import generate_phantom
from lvmesh.training import build
from lvmesh.training.build import Training
from lvmesh.training.dataset import Selection, read_dataset

torch = pytest.importorskip("torch", reason='needs the "train" extra')

from lvmesh.training.network import optimisation  # noqa: E402
from lvmesh.training.network.augmentation import Augmenter  # noqa: E402
from lvmesh.training.network.heads import load_weights  # noqa: E402
from lvmesh.training.network.loss import MAP_COUNT, NUMBER_COUNT, compute_loss  # noqa: E402
from lvmesh.training.network.recipe import BOUNDARY, LOCATOR, NetworkTrainer  # noqa: E402
from lvmesh.training.network.slice_bank import SliceBank  # noqa: E402
from lvmesh.training.network.unet import UNet  # noqa: E402


@pytest.fixture(scope="module")
def scans(phantom_dataset):
    torch.set_num_threads(1)
    return read_dataset(phantom_dataset, Selection(only=["case[01]"]))


@pytest.fixture(scope="module")
def bank(scans):
    return SliceBank(scans, None, whole_field=False)


def sample_batch(bank, size):
    torch.manual_seed(0)
    return Augmenter(bank, BOUNDARY.augmentation, size).sample_batch()


def test_an_interrupted_run_resumes_to_the_same_weights(scans, tmp_path, monkeypatch):
    monkeypatch.setattr(optimisation, "CHECKPOINT_STEPS", 2)
    field_bank, steps = SliceBank(scans[:2], None, whole_field=True), []

    def train_weights(name, stop_at=None):
        def record_step(stage, done, total):
            steps.append(done)
            if done == stop_at:
                raise KeyboardInterrupt

        (tmp_path / name).mkdir(exist_ok=True)
        trainer = NetworkTrainer(scans[:2], None, 4, tmp_path / name, record_step)
        unet = trainer.train_unet(LOCATOR, field_bank, {"case0"}, optimisation.Schedule("locator", 5), None)
        return torch.cat([parameter.detach().flatten() for parameter in unet.parameters()])

    with pytest.raises(KeyboardInterrupt):
        train_weights("resumed", stop_at=3)
    assert torch.allclose(train_weights("resumed"), train_weights("uninterrupted"), atol=1e-6)
    assert steps == [1, 2, 3, 3, 4, 5, 1, 2, 3, 4, 5]


def test_the_quantised_graph_matches_its_stored_weights(bank):
    slices, network = sample_batch(bank, 12).slices, lvmesh.load_model().networks.boundary
    unet = UNet(BOUNDARY.channels, MAP_COUNT, NUMBER_COUNT).eval()
    load_weights(unet, network)
    with torch.no_grad():
        exact = unet(slices)[0][:, :3].numpy() > 0
    inputs = {name: np.array([1, 0]) for name in network.get_convention_inputs("default")}
    assert compute_dice(network(slices.numpy(), **inputs)[0] > 0.5, exact) > 0.99


def test_training_uses_the_same_pose_as_inference(bank):
    batch, network = sample_batch(bank, 48), lvmesh.load_model().networks.boundary
    right = batch.masks[:, INSIDE_RV].sum(dim=(0, 1)).numpy()
    assert right[: POSED.shape[1] // 2 + 10].sum() > 0.85 * right.sum()
    log_odds = network(batch.slices.numpy(), **network.get_convention_inputs("default"))[1][:, IS_MIRRORED]
    assert log_odds[batch.is_mirrored].mean() > log_odds[~batch.is_mirrored].mean() + 1


def test_held_out_groups_are_never_sampled(scans):
    own_bank = SliceBank(scans, None, whole_field=False)
    own_bank.select_groups({"case1"})
    first_count = sum(scan.labels.shape[1] for scan in scans if scan.group == "case0")
    assert own_bank.sample_triplets(2000).min() == first_count


def test_an_unlabelled_right_ventricle_gets_no_gradient(scans):
    partial = [replace(scan, labels=scan.labels * (scan.labels != 3)) for scan in scans[:2]]
    partial_bank = SliceBank(partial, None, whole_field=False)
    batch = sample_batch(partial_bank, 4)
    maps = torch.zeros(batch.masks.shape, requires_grad=True)
    compute_loss(maps, torch.zeros(4, NUMBER_COUNT), batch, partial_bank).backward()
    assert (maps.grad.abs().sum(dim=(0, 2, 3)) > 0).tolist() == [True, True, False] * 2


def test_training_from_scratch_records_every_stage(phantom_dataset):
    training = Training(features="network", steps=2, batch_size=2, folds=0)
    model = lvmesh.train(phantom_dataset, training, selection=Selection(only=["case0"]))
    recipe = model.record.recipe
    assert [(stage["name"], stage["steps"]) for stage in recipe["stages"]] == [
        ("locator", 2),
        ("boundary", 2),
    ]
    assert recipe["channels"]["maps"] == ["endocardium", "epicardium", "right_ventricle"]
    assert model.record.fine_tuned_from is None and model.networks.posed and not model.calibration.ef_errors
    locator = model.networks.locator
    maps, _ = locator(np.ones((3, 3, 64, 128)), **locator.get_convention_inputs("default"))
    assert maps.shape == (3, 3, 64, 128)


def test_the_default_fine_tunes_on_partial_labels_and_refits_the_base(phantom_dataset, tmp_path):
    """The new lab draws no epicardium at ES and no right ventricle, and its cavity is one pixel wider."""

    def relabel(labels, has_wall):
        cavity = ndimage.binary_dilation(labels == 1, axes=(2, 3))
        return np.where(cavity, 1, 2 * has_wall * (labels == 2)).astype(np.uint8)

    for scan in read_dataset(phantom_dataset, Selection(only=["case[01]"])):
        save_frames(scan.cine, scan.cine.voxels, tmp_path / f"{scan.name}.nii.gz")
        save_frames(scan.cine, relabel(scan.labels, scan.phase == "ED"), tmp_path / f"{scan.name}_gt.nii.gz")
    lvmesh.train(tmp_path, Training(steps=24, rate=0.3, batch_size=8, folds=2)).save(
        tmp_path / "tuned.lvmesh"
    )
    bundled, tuned = lvmesh.load_model(), lvmesh.load_model(tmp_path / "tuned.lvmesh")
    heart = generate_phantom(frames=1, seed=9, spacing_mm=(1.8, 1.8, 10.0))
    before, after = (lvmesh.segment(heart.cine, model=model) for model in (bundled, tuned))
    expected = relabel(heart.labels, True) == 1
    assert compute_dice(after.labels == 1, expected) > compute_dice(before.labels == 1, expected) + 0.015
    assert compute_dice(after.labels == 3, before.labels == 3) > 0.8
    assert tuned.record.fine_tuned_from == bundled.sha256 and tuned.long_axis is not None
    assert tuned.calibration.basal_weights["default"] != bundled.calibration.basal_weights["default"]
    assert tuned.calibration.ef_errors == bundled.calibration.ef_errors
    with pytest.raises(lvmesh.ModelError, match='no convention "acdc"'):
        lvmesh.segment(heart.cine, model=tuned, options=lvmesh.Options(convention="acdc"))


def test_folds_and_missing_labels_come_from_the_fine_tuned_model(scans, monkeypatch):
    bundled, starts = lvmesh.load_model(), []

    def record_start(trainer, groups, schedule, initial):
        starts.append((initial, trainer.start))
        return bundled.networks.boundary

    monkeypatch.setattr(NetworkTrainer, "train_boundary", record_start)
    monkeypatch.setattr(build, "calibrate_model", lambda *arguments: None)
    cavities = [replace(scan, labels=scan.labels * (scan.labels == 1)) for scan in scans]
    trainer = build.Trainer(Training(fine_tune=bundled, folds=2))
    trainer.build(cavities)
    assert starts == [(bundled.networks.boundary, bundled.networks)] * 3
    assert [{scan.group for scan in fold.scans} for fold in trainer.folds] == [{"case0"}, {"case1"}]
