"""The commands that take a labelled data set."""

from pathlib import Path
from typing import Any, Literal, get_args

from click import Choice, IntRange, argument, echo, option

from lvmesh.cli import arguments as arg
from lvmesh.cli.terminal import print_table, show_progress
from lvmesh.errors import InputError
from lvmesh.options import Features

Method = Literal["network", "profile", "labels"]

_training = arg.combine_options(
    arg.model,
    option("--fine-tune", is_flag=True, help="Start from the networks of --model, or the bundled ones."),
    option(
        "--steps", type=IntRange(1), metavar="N", help="Network steps. [default: 600; 60000 from scratch]"
    ),
    option("--seed", type=IntRange(0), default=0, metavar="N", help="Seeds everything that is random."),
)
_selection = arg.combine_options(
    option("--only", multiple=True, metavar="PATTERN", help="Keep these patients, as in 'patient??[05]'."),
    option("--exclude", multiple=True, metavar="PATTERN", help="Leave these patients out."),
    option("--phase", type=Choice(["ED", "ES"], case_sensitive=False), help="Keep the scans of one phase."),
    arg.label_values,
)

_SUMMARY = {
    "method": "Method", "phase": "Phase", "cases": "Cases", "failed": "Failed", "review": "Review",
    "cavity_dice": "Cavity Dice", "myocardium_dice": "Wall Dice", "contour_mm": "Contour mm",
    "cavity_hausdorff_mm": "Cavity HD mm", "myocardium_hausdorff_mm": "Wall HD mm",
    "vertex_mean_mm": "Vertex mean", "vertex_sd_mm": "SD", "vertex_max_mm": "Max",
    "centre_within_10_mm": "Centred", "right_dice": "RV Dice", "right_hausdorff_mm": "RV HD mm",
}  # fmt: skip
_AGREEMENT = {
    "measure": "Measure", "unit": "Unit", "patients": "Patients", "mean_absolute_error": "Mean abs. error",
    "bias": "Bias", "lower_limit": "Lower limit", "upper_limit": "Upper limit",
}  # fmt: skip


@argument("datasets", type=Path, nargs=-1, required=True, metavar="DATASET...")
@option("-o", "--output", type=Path, required=True, metavar="FILE", help="The model file to write.")
@option(
    "--features",
    type=Choice(get_args(Features)),
    help="Train these from scratch. [default: fine-tune the networks]",
)
@option("--time-course", type=Path, metavar="DATASET", help="Labelled cines, for the motion's timing only.")
@option("--description", default="", metavar="TEXT", help="Recorded in the model: what the scans are.")
@option(
    "--folds", type=IntRange(0), default=3, metavar="K", help="Folds that fit the base and the EF interval."
)
@option("--acdc-convention", type=Path, metavar="DATASET", help="A further data set, labelled as ACDC is.")
@option("--whole-hearts", type=Path, metavar="DIR", help="Labelled 3D volumes to reslice.")
@option("--long-axis", is_flag=True, help="Train only the long-axis networks of --model, on --whole-hearts.")
@arg.combine_options(_training, _selection)
def run_train(
    datasets: tuple[Path, ...],
    output: Path,
    features: Features | None,
    time_course: Path | None,
    description: str,
    folds: int,
    acdc_convention: Path | None,
    whole_hearts: Path | None,
    long_axis: bool,
    model: Path | None,
    fine_tune: bool,
    steps: int | None,
    seed: int,
    **selection: Any,
) -> None:
    """Build a model from labelled scans. Run it again to resume.

    Each DATASET has ACDC's layout, nnU-Net's, X.nii.gz beside X_gt.nii.gz, or DICOM studies with contours.
    """
    import shutil

    from lvmesh.evaluation.held_out import describe_held_out_score, evaluate_held_out
    from lvmesh.model.file import check_replaceable, load_model
    from lvmesh.training import build
    from lvmesh.training.dataset import Selection, read_dataset

    check_replaceable(output)
    checkpoints = output.with_name(output.name + ".checkpoints")
    if long_axis:
        if not whole_hearts or features or time_course or description or acdc_convention:
            raise InputError("--long-axis needs --whole-hearts, and takes no option of short-axis training.")
        build.check_training_extra()
        from lvmesh.training.long_axis.recipe import DEFAULT_STEPS, LongAxisTraining, train_long_axis

        settings = LongAxisTraining(
            whole_hearts, checkpoints, selection["exclude"], steps or DEFAULT_STEPS, seed, fine_tune
        )
        with show_progress() as progress:
            scans = build.read_sources(datasets, build.Training(), Selection(**selection), progress)
            train_long_axis(load_model(model), scans, settings, progress).save(output)
        shutil.rmtree(checkpoints)
        echo(f"Trained the long-axis networks. Written to {output}")
        return
    fine_tune = fine_tune or features is None
    if model and not fine_tune:
        raise InputError("--model is the model to start from, and --features trains from scratch.")
    if time_course and fine_tune:
        raise InputError("--time-course needs --features: fine-tuning keeps the motion model.")
    training = build.Training(
        features=features or "network",
        seed=seed,
        steps=steps,
        folds=folds,
        fine_tune=load_model(model) if fine_tune else None,
        checkpoints=checkpoints,
        time_course=read_dataset(time_course) if time_course else (),
        acdc_dataset=acdc_convention,
        whole_hearts=whole_hearts,
        description=description,
    )
    with show_progress() as progress:
        trainer = build.Trainer(training, progress)
        scans = build.read_sources(datasets, training, Selection(**selection), progress)
        trained = trainer.build(scans)
    trained.save(output)
    patients = trained.record.patients
    echo(f"Trained on {patients} patient{'s' * (patients != 1)}. Written to {output}")
    if training.features == "network":
        shutil.rmtree(checkpoints)
        for score in trained.calibration.scores if trained.calibration and trainer.folds else ():
            echo(score.describe())
        echo("Score it on other patients with `lvmesh evaluate DATASET --model`.")
        return
    with show_progress() as progress:
        evaluation = evaluate_held_out(trainer, scans, progress)
    echo(describe_held_out_score(evaluation))


@argument("dataset", type=Path)
@option("-o", "--output", type=Path, metavar="DIR", help="Write CSV tables and plots here.")
@option("--features", type=Choice(get_args(Method)), help="`labels` scores `fit` on the truth.")
@option("--predictions", type=Path, metavar="DIR", help="Score these labels, contours or results instead.")
@option("--folds", type=IntRange(2), metavar="K", help="Train and score K folds.")
@option("--leave-one-out", is_flag=True, help="Train without each patient in turn.")
@option("--ablation", is_flag=True, help="The paper's ablation, with `profile` features.")
@arg.combine_options(_training, _selection)
def run_evaluate(
    dataset: Path,
    output: Path | None,
    features: Method | None,
    predictions: Path | None,
    folds: int | None,
    leave_one_out: bool,
    ablation: bool,
    model: Path | None,
    fine_tune: bool,
    steps: int | None,
    seed: int,
    **selection: Any,
) -> None:
    """Score a model, or cross-validate, on labelled scans.

    DATASET has ACDC's layout, nnU-Net's, X.nii.gz beside X_gt.nii.gz, or DICOM studies with contours.
    """
    from lvmesh.evaluation import run
    from lvmesh.model.file import load_model
    from lvmesh.training.build import Training
    from lvmesh.training.dataset import Selection

    trains = bool(folds or leave_one_out)
    if (folds and leave_one_out) or (trains and model and not fine_tune) or (fine_tune and not trains):
        raise InputError(
            "Give only one of --model, --folds and --leave-one-out. --fine-tune needs --folds or"
            " --leave-one-out, and then starts from --model."
        )
    if ablation and features not in (None, "profile"):
        raise InputError("--ablation works only with --features profile.")
    training = Training(
        features="network" if features == "network" or fine_tune else "profile",
        seed=seed,
        steps=steps,
        fine_tune=load_model(model) if fine_tune else None,
    )
    with show_progress() as progress:
        evaluation = run.evaluate(
            dataset,
            run.CrossValidation(folds, training) if trains else model,
            method="ablation" if ablation else features,
            selection=Selection(**selection),
            predictions=predictions,
            progress=progress,
        )
    summary = evaluation.summary()
    print_table(
        summary, {key: name for key, name in _SUMMARY.items() if any(row[key] is not None for row in summary)}
    )
    print_table(evaluation.compute_agreement(), _AGREEMENT)
    if failed := [case for case in evaluation.cases if case.status == "failed"]:
        echo(f"Failed cases count as empty results. The first is {failed[0].scan}: {failed[0].reason}")
    if evaluation.seen_in_training:
        echo(
            f"Warning: the model was trained on {evaluation.seen_in_training} of these volumes, so the scores"
            " flatter it. Use other scans, --folds or --leave-one-out."
        )
    if output:
        evaluation.save(output)
        echo(f"Written to {output}")
