"""The rows of `agreement.csv` and `differences.csv`."""

from dataclasses import asdict, dataclass
from functools import cached_property

import numpy as np

from lvmesh.comparison.pairing import Pairing
from lvmesh.evaluation.bland_altman import compute_agreement
from lvmesh.formatting import STORED_DECIMALS
from lvmesh.measurements.catalogue import MEASURES
from lvmesh.tables import Row
from lvmesh.tables.rows import PROVENANCE_COLUMNS
from lvmesh.version import __version__


@dataclass(frozen=True, repr=False)
class Comparison:
    """Every difference is B minus A."""

    pairing: Pairing

    @cached_property
    def values(self) -> dict[str, list[tuple[float, float] | None]]:
        """By column, A's and B's value in each pair; None if either lacks it. Empty columns are omitted."""
        rows = [(a.row, b.row) for a, b in self.pairing.pairs]
        values = {
            column: [None if None in (pair := (a[column], b[column])) else pair for a, b in rows]
            for column, measure in MEASURES.items()
            if measure.role != "auxiliary"
        }
        return {column: pairs for column, pairs in values.items() if any(pairs)}

    @cached_property
    def agreement(self) -> list[Row]:
        """A row for each measure, as in `agreement.csv`."""
        return [
            {"measure": column, "unit": MEASURES[column].unit}
            | asdict(compute_agreement(np.array(list(filter(None, pairs)), float)))
            for column, pairs in self.values.items()
        ]

    @property
    def differences(self) -> list[Row]:
        """A row for each measure of each pair, as in `differences.csv`."""
        return [
            {
                "study_a": a.name,
                "study_b": b.name,
                "same_images": a.image_identity == b.image_identity,
                "measure": column,
                "a": pair[0],
                "b": pair[1],
                "mean": round(sum(pair) / 2, STORED_DECIMALS),
                "difference": round(pair[1] - pair[0], STORED_DECIMALS),
            }
            for index, (a, b) in enumerate(self.pairing.pairs)
            for column, pairs in self.values.items()
            if (pair := pairs[index])
        ]

    def format_summary(self) -> str:
        pairs, (first, second) = self.pairing.pairs, self.pairing.labels
        same_count = sum(a.image_identity == b.image_identity for a, b in pairs)
        return (
            f"A is {first}, and B is {second}. {len(pairs)} pair{'s' * (len(pairs) != 1)},"
            f" {same_count} of the same images."
        )

    def list_notes(self) -> list[str]:
        """Return a sentence for each fact that affects how the statistics are to be read."""
        pairs, notes = self.pairing.pairs, []
        for column in (name for name in PROVENANCE_COLUMNS if name != "reference_ranges"):
            values = [(a.row[column], b.row[column]) for a, b in pairs]
            if differing := [pair for pair in values if all(pair) and pair[0] != pair[1]]:
                first, second = (value[:12] for value in differing[0])
                notes.append(
                    f"A and B differ in {column} in {len(differing)} of the pairs: {first} and {second}."
                )
        if any(a.is_remeasured and a.row["lvmesh_version"] != __version__ for a, _ in pairs):
            notes.append("Some results are from an earlier lvmesh, but A was measured by this version.")
        # Unedited copies of one automatic result agree exactly, which narrows the limits.
        identical_count = sum(
            all(item[0] == item[1] for values in self.values.values() if (item := values[index]))
            for index in range(len(pairs))
        )
        if identical_count:
            notes.append(
                f"A and B are identical in {identical_count} of the pairs, which count in the statistics."
            )
        if count := sum(
            any(
                item.row["status"] == "review" and not item.row["sign_off"]
                for item in pair
                if not item.is_remeasured
            )
            for pair in pairs
        ):
            notes.append(f"A study awaits review in {count} of the pairs.")
        return notes

    def __repr__(self) -> str:
        return f"<lvmesh.Comparison: {self.format_summary()}>"
