"""The report's plots, each as a data URI, or None where there is nothing to draw."""

import base64
import io

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from intentrec.components.evaluation.baselines import POPULAR
from intentrec.models.metrics.surprise import COMPARISONS
from intentrec.schemas.metrics import AT, INCUMBENT, MODEL, Curves, Evaluation, Metrics

_BLUE, _ORANGE, _GREY = "#2563a8", "#d9822b", "#a3abb5"
_LEARNING = {
    "Policy: loss, in nats": {"policy_loss": "training", "validation_loss": "validation"},
    "Behaviour head: loss": {"behaviour_loss": "training"},
    "Intent module, in nats": {"elbo": "ELBO", "kl": "KL term"},
}
type Panels = dict[str, dict[str, str]]  # Under each title, the label of each curve.


def accuracy(evaluation: Evaluation) -> str | None:
    """A bar for each ranker's NDCG."""
    if not evaluation.accuracy:
        return None
    figure, [axes] = _figure(1, height=2.1)
    names = list(evaluation.accuracy)
    colours = [{MODEL: _BLUE, INCUMBENT: _ORANGE}.get(name, _GREY) for name in names]
    bars = axes.barh(names, [row.ndcg for row in evaluation.accuracy.values()], color=colours)
    axes.bar_label(bars, fmt="%.3f", padding=3)
    axes.invert_yaxis()
    axes.set(xlabel=f"NDCG@{AT}", xlim=(0, None))
    figure.subplots_adjust(left=0.16, top=0.97)
    return _data_uri(figure)


def rounds(history: list[Metrics]) -> str | None:
    """The NDCG at the Gate in each round of `history`, whose last has no number yet."""
    latest = max(past.round for past in history) + 1
    judged = {
        past.round or latest: (found, past.gate.passed)
        for past in history
        if past.gate and (found := past.gate.against.get(past.gate.best_baseline or POPULAR))
    }
    if len(judged) < 2:
        return None
    figure, [axes] = _figure(1, height=2.4)
    own = {number: found.ndcg for number, (found, _) in judged.items()}
    axes.plot(list(own), list(own.values()), ".-", color=_BLUE, label="model")
    baseline = [found.rival_ndcg for found, _ in judged.values()]
    axes.plot(list(own), baseline, ".-", color=_GREY, label="best baseline")
    if refused := [number for number, (_, passed) in judged.items() if not passed]:
        axes.plot(refused, [own[number] for number in refused], "X", color=_ORANGE, label="refused")
    axes.locator_params(axis="x", integer=True)
    axes.set(xlabel="round", ylabel=f"NDCG@{AT}", ylim=(0, None))
    axes.legend(frameon=False, fontsize=9)
    return _data_uri(figure)


def learning(curves: list[Curves]) -> str | None:
    """The losses over the training steps. `curves` are the Trainer's and then CatchUp's."""
    return _over_steps(curves, _LEARNING)


def surprise(curves: list[Curves]) -> str | None:
    """The KL term by kind of moment. `curves` are the Trainer's and then CatchUp's."""
    panels = {f"KL term, by {name}": {k: k for k in kinds} for name, kinds in COMPARISONS.items()}
    return _over_steps(curves, panels)


def _over_steps(curves: list[Curves], panels: Panels) -> str | None:
    """CatchUp's steps follow the Trainer's, after a dotted line."""
    first, second = (record.points for record in curves)
    handover = max((points[-1][0] for points in first.values()), default=0)
    joined = {
        name: [*first.get(name, []), *((handover + s, value) for s, value in second.get(name, []))]
        for name in first | second
    }
    panels = {title: labels for title, labels in panels.items() if labels.keys() & joined.keys()}
    if not panels:
        return None
    figure, row = _figure(len(panels), height=2.7)
    for axes, (title, labels) in zip(row, panels.items(), strict=True):
        for (name, label), colour in zip(labels.items(), (_BLUE, _ORANGE), strict=False):
            if name in joined:
                axes.plot(*zip(*joined[name], strict=True), ".-", ms=3, color=colour, label=label)
        axes.axvline(handover, color=_GREY, linestyle=":")
        axes.set_title(title, fontsize=10)
        axes.set_xlabel("training steps")
        axes.legend(frameon=False, fontsize=9)
    return _data_uri(figure)


def _figure(panels: int, height: float) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(10, height))
    figure.subplots_adjust(left=0.06, right=0.98, bottom=0.5 / height, top=0.89, wspace=0.25)
    row = list(figure.subplots(1, panels, squeeze=False)[0])
    for axes in row:
        axes.spines[["top", "right"]].set_visible(False)
        axes.locator_params(axis="x", nbins=5)
    return figure, row


def _data_uri(figure: Figure) -> str:
    buffer = io.BytesIO()
    # Text is drawn as outlines, so that the viewer needs no font.
    with matplotlib.rc_context({"svg.fonttype": "path"}):
        figure.savefig(buffer, format="svg")
    return f"data:image/svg+xml;base64,{base64.b64encode(buffer.getvalue()).decode()}"
