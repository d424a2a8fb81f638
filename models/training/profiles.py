"""What each discrete intent stands for."""

from collections.abc import Iterable

import numpy as np

from intentrec.models.data.batches import Batch
from intentrec.models.layers.intent import LatentIntent
from intentrec.schemas.features import x_names, y_names
from intentrec.schemas.metrics import IntentProfile


def describe_intents(
    intent: LatentIntent, batches: Iterable[Batch], event_types: list[str]
) -> list[IntentProfile]:
    """Averages x and y for each intent, weighting each moment by its posterior.

    Args:
      intent: a trained discrete intent module.
      batches: the moments to average over.
      event_types: the catalogue's event types, which name the columns of x and y.

    Returns:
      The profiles in the order of the `intent` signature's columns, or none if no y is known.
    """
    rows = []
    for batch in batches:
        posterior = intent.posterior(batch.moments).parameters()["probabilities"]
        rows.append((posterior * batch.y_known[:, None], batch.inputs.x, batch.y))
    weight, x, y = (np.concatenate(column).astype(float) for column in zip(*rows, strict=True))
    total = weight.sum(0)
    if not total.sum() > 0:
        return []
    past, future = (
        weight.T @ np.expm1(logs) / np.maximum(total, 1e-30)[:, None] for logs in (x, y)
    )
    return [
        IntentProfile(
            share=own / total.sum(),
            past=dict(zip(x_names(event_types), before, strict=True)),
            future=dict(zip(y_names(event_types), after, strict=True)),
        )
        for own, before, after in zip(total, past, future, strict=True)
    ]
