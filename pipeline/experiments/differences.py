"""Paired differences between variants, and their table."""

from statistics import fmean

import numpy as np
import pandas as pd

from intentrec.models.metrics.intervals import Ratio, t_interval
from intentrec.schemas.comparison import Comparison, Figure, PerUser, Variant
from intentrec.schemas.metrics import Interval


def paired_variants(results: dict[str, list[PerUser]], is_relative: bool = False) -> list[Variant]:
    """Summarises each variant's figures, with their differences from the first variant's.

    Args:
      results: each variant's figures for each seed. A figure that some seed lacks is left out.
      is_relative: whether to give differences as fractions of the first variant's mean.
    """
    ratios = {
        name: {
            figure: [
                Ratio(run.figures[figure][0], np.array(run.figures[figure][1])) for run in runs
            ]
            for figure in runs[0].figures
            if all(figure in run.figures for run in runs)
        }
        for name, runs in results.items()
    }
    control = next(iter(ratios.values()))

    def describe(figure: str, own: list[Ratio]) -> Figure:
        values, other = [ratio.value for ratio in own], control.get(figure, own)
        found = Figure(mean=fmean(values), by_seed=values)
        if other is not own:
            scale = fmean(ratio.value for ratio in other) if is_relative else 1
            found.difference = _over_seeds([a - b for a, b in zip(own, other, strict=True)], scale)
        return found

    return [
        Variant(name=name, figures={figure: describe(figure, own) for figure, own in found.items()})
        for name, found in ratios.items()
    ]


def _over_seeds(differences: list[Ratio], scale: float) -> Interval:
    """Returns an interval that covers the variation between seeds and between held-out users."""
    values, seeds = np.array([difference.value for difference in differences]), len(differences)
    pooled = Ratio(values.mean(), np.mean([d.influence for d in differences], 0))
    variances = np.array([values.var(ddof=1) / seeds, pooled.error**2])
    # Welch and Satterthwaite's degrees of freedom.
    spread = (np.square(variances) / [seeds - 1, max(pooled.users - 1, 1)]).sum()
    degrees = variances.sum() ** 2 / spread if spread else 1
    return t_interval(pooled.value / scale, np.sqrt(variances.sum()) / scale, degrees)


def comparison_as_text(comparison: Comparison) -> str:
    style = "+.1%" if comparison.is_relative else "+.4f"
    names = dict.fromkeys(name for variant in comparison.variants for name in variant.figures)
    tables = []
    for name in names:
        # The KL by kind of moment is only in the file.
        if name.startswith("KL, ") and name != "KL, all":
            continue
        rows = []
        for variant in comparison.variants:
            figure = variant.figures.get(name)
            found = figure.difference if figure else None
            rows.append(
                {
                    "mean": f"{figure.mean:.4f}" if figure else "none",
                    "difference": f"{found.mean:{style}}" if found else "",
                    "95% interval": f"{found.low:{style}} to {found.high:{style}}" if found else "",
                }
            )
        table = pd.DataFrame(rows, [variant.name for variant in comparison.variants])
        tables.append(table.rename_axis(columns=name).to_string())
    seeds = ", ".join(map(str, comparison.seeds))
    return "\n\n".join([*tables, f"Differences are from the first row, paired over seeds {seeds}."])
