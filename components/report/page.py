"""Fills in the page's template. Jinja escapes all text, and the plots hold none of the log's."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import jinja2

from intentrec.components.report.heat_map import Cell
from intentrec.components.report.intents import describe_intent
from intentrec.schemas.events import TIME_FORMAT
from intentrec.schemas.metrics import AT, Curves, Metrics

# The page has this marker on both sides of the verdict, so that the verdict can be replaced.
_VERDICT = "<!-- verdict -->"
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("intentrec.components.report", ""),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals["time_format"] = TIME_FORMAT


@dataclass(frozen=True)
class Example:
    """One user's request, as the page shows it.

    Args:
      user: the user's id.
      history: the time, event type and item of each of their latest events.
      recommended: the model's items, best first.
      chosen: the items that the user went on to choose.
      heat_map: the cells of each category. It is empty unless the model has memory banks.
    """

    user: str
    history: list[tuple[datetime, str, str]]
    recommended: list[str]
    chosen: list[str]
    heat_map: dict[str, list[Cell]]


def render(
    metrics: Metrics, curves: list[Curves], examples: list[Example], earlier: Sequence[Metrics] = ()
) -> str:
    """Returns the page's HTML.

    Args:
      metrics: the figures of a round that trained a model.
      curves: the Trainer's learning curves, and then CatchUp's.
      examples: the requests to show.
      earlier: the figures of the rounds before it.
    """
    from intentrec.components.report import plots  # Matplotlib takes half a second to import.

    assert metrics.evaluation
    intents = metrics.training["CatchUp"].intents
    return _TEMPLATES.get_template("page.html").render(
        metrics=metrics,
        at=AT,
        accuracy_plot=plots.accuracy(metrics.evaluation),
        rounds_plot=plots.rounds([*earlier, metrics]),
        learning_plot=plots.learning(curves),
        surprise_plot=plots.surprise(curves),
        intents=[describe_intent(intent, intents) for intent in intents],
        examples=examples,
    )


def with_verdict(page: str, metrics: Metrics) -> str:
    """Returns `page` with its verdict replaced by the one in `metrics`.

    The page is drawn before the Pusher runs, but only the Pusher knows whether a rollback held the
    round, and which version serves.
    """
    before, _, after = page.split(_VERDICT)
    verdict = _TEMPLATES.get_template("verdict.html").render(metrics=metrics)
    return _VERDICT.join([before, verdict, after])
