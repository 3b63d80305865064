"""How the side-by-side benchmarks compare outputs and show their figures."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np


def relative_difference(actual: Any, expected: Any) -> float:
    """The largest difference, over the largest expected magnitude."""
    wanted = expected.astype(np.float32)
    return float(np.abs(actual - wanted).max() / np.abs(wanted).max())


def markdown_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = ["| " + " | ".join(cells) + " |" for cells in (headings, *rows)]
    return "\n".join([lines[0], "|---" * len(headings) + "|", *lines[1:]]) + "\n"


def ratio_chart(series: Mapping[str, Mapping[str, float]], caption: str, path: Path) -> None:
    """Draws a bar for each workload of each series, and a line at 1."""
    from matplotlib import pyplot

    names = list(dict.fromkeys(name for ratios in series.values() for name in ratios))
    figure, axes = pyplot.subplots(figsize=(8, 0.4 * len(names) + 1.5), layout="constrained")
    height = 0.8 / len(series)
    for number, (label, ratios) in enumerate(series.items()):
        places = [names.index(name) - 0.4 + (number + 0.5) * height for name in ratios]
        axes.bar_label(axes.barh(places, list(ratios.values()), height, label=label), fmt="%.2f", padding=2)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(range(len(names)), names)
    axes.invert_yaxis()
    axes.margins(x=0.1)
    axes.set_xlabel(caption)
    axes.legend()
    figure.savefig(path, dpi=90)
