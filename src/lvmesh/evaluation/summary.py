"""Aggregating scored cases into tables and Bland-Altman plots."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from lvmesh.arrays import Floats
from lvmesh.errors import OutputError
from lvmesh.evaluation.bland_altman import UNITS, compute_limits_of_agreement, plot_svg
from lvmesh.evaluation.cases import Case
from lvmesh.measurements.volumes import MYOCARDIUM_G_PER_ML, compute_ejection_fraction_percent
from lvmesh.outputs.table import write_csv

_AVERAGED_FIELDS = [field.name for field in fields(Case) if field.name.endswith(("_dice", "_mm"))]
NEAR_MM = 10.0
type Pair = tuple[float, float]
"""(predicted value, reference value)"""


@dataclass(frozen=True)
class Evaluation:
    cases: tuple[Case, ...]

    @property
    def seen_in_training(self) -> int:
        """The number of scored frames that are in the model's training set, whose scores are biased."""
        return len({(case.scan, case.frame) for case in self.cases if case.seen_in_training})

    def summary(self) -> list[dict[str, Any]]:
        """Return the mean scores for each method and phase, including failed cases."""
        groups = defaultdict(list)
        for case in self.cases:
            groups[case.method, case.phase].append(case)
        return [
            {
                "method": method,
                "phase": phase,
                "cases": len(cases),
                "failed": sum(case.status == "failed" for case in cases),
                "review": sum(case.status == "review" for case in cases),
                "seen_in_training": sum(case.seen_in_training for case in cases),
                "centre_within_10_mm": sum(case.centre_error_mm <= NEAR_MM for case in cases),
                **{name: _compute_mean([getattr(case, name) for case in cases]) for name in _AVERAGED_FIELDS},
            }
            for (method, phase), cases in groups.items()
        ]

    def compute_agreement(self) -> list[dict[str, Any]]:
        """Return the bias and 95 % limits of agreement of each clinical measure, for the last method."""
        rows = []
        for name, pairs in self._collect_clinical_pairs().items():
            bias, low, high = compute_limits_of_agreement(pairs)
            error = float(np.abs(pairs[:, 0] - pairs[:, 1]).mean())
            rows.append(
                {"measure": name, "unit": UNITS[name], "patients": len(pairs), "mean_absolute_error": error}
                | {"bias": bias, "lower_limit": low, "upper_limit": high}
            )
        return rows

    def save(self, directory: Path | str) -> None:
        """Write `cases.csv`, `summary.csv`, `agreement.csv` and `bland-altman.svg` to `directory`."""
        directory = Path(directory)
        tables = {
            "cases": [asdict(case) for case in self.cases],
            "summary": self.summary(),
            "agreement": self.compute_agreement(),
        }
        try:
            directory.mkdir(parents=True, exist_ok=True)
            for name, rows in tables.items():
                write_csv(directory / f"{name}.csv", list(rows[0]), rows)
            warning = "The model was trained on some of these scans" if self.seen_in_training else ""
            (directory / "bland-altman.svg").write_text(
                plot_svg(self._collect_clinical_pairs(), warning), "utf-8"
            )
        except OSError as error:
            raise OutputError(f"Cannot write the evaluation to {directory}: {error.strerror}.") from error

    def _collect_clinical_pairs(self) -> dict[str, Floats]:
        """Return (patient, 2) predicted and reference values. The reference cavity decides unknown phases."""
        patients = defaultdict(list)
        for case in self.cases:
            if case.method == self.cases[-1].method:
                patients[case.patient].append(case)
        pairs = defaultdict(list)
        for cases in patients.values():
            by_size = sorted(cases, key=lambda case: case.true_cavity_ml)
            ed = None if by_size[-1].phase == "ES" else by_size[-1]
            es = None if by_size[0] is ed else by_size[0]
            if pair := _get_value_pair(ed, "myocardium_ml"):
                pairs["mass"].append((pair[0] * MYOCARDIUM_G_PER_ML, pair[1] * MYOCARDIUM_G_PER_ML))
            for prefix, field_name in (("", "cavity_ml"), ("RV ", "right_ml")):
                for name, pair in _list_volumes_and_ef(
                    _get_value_pair(ed, field_name), _get_value_pair(es, field_name)
                ):
                    pairs[prefix + name].append(pair)
        return {name: np.array(pairs[name]) for name in UNITS if name in pairs}


def _get_value_pair(case: Case | None, name: str) -> Pair | None:
    if case is None or getattr(case, name) is None:
        return None
    return getattr(case, name), getattr(case, f"true_{name}")


def _list_volumes_and_ef(ed: Pair | None, es: Pair | None) -> Iterator[tuple[str, Pair]]:
    if ed:
        yield "EDV", ed
    if es:
        yield "ESV", es
    if ed and es:
        predicted_ef = compute_ejection_fraction_percent(ed[0], es[0]) if ed[0] else 0.0
        yield "EF", (predicted_ef, compute_ejection_fraction_percent(ed[1], es[1]))


def _compute_mean(values: list[float | None]) -> float | None:
    present = [value for value in values if value is not None]
    return float(np.mean(present)) if present else None
