"""What DistributionValidator compares between rounds, and its findings in words."""

from collections import defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tensorflow_metadata.proto.v0 import anomalies_pb2, statistics_pb2
from tfx.proto.distribution_validator_pb2 import DistributionValidatorConfig

from intentrec.components.events.event_table import Shard, run_starts
from intentrec.components.runtime import files
from intentrec.schemas.events import context_field

EVENTS_SPLIT = "events"
THRESHOLD = 0.25  # Drift is reported if any one value's share of a column moves by more than this.
_TEXT = ("event_type", "item_id", "category")
_DESCRIBED = ("user_id", "reward", "propensity")
_LEAST_EVENTS = 100


def validator_config(context: list[str]) -> DistributionValidatorConfig:
    """DistributionValidator's settings, for the standard columns and those named in `context`."""
    comparator = {"infinity_norm": {"threshold": THRESHOLD}}
    features = [
        {"path": {"step": [name]}, "distribution_comparator": comparator}
        for name in (*_TEXT, *_DESCRIBED, *map(context_field, context))
    ]
    return DistributionValidatorConfig(default_slice_config={"feature": features})


def describe_events(shard: Shard, rows: np.ndarray, context: list[str]) -> pa.RecordBatch:
    """Packs some events into one example, whose statistics are compared between rounds.

    The training examples would not do, since their old history would outweigh the new events. Of a
    user, the example tells only whether they have been seen before.

    Args:
      shard: the events.
      rows: the indices of those to describe.
      context: the names of the context columns.
    """
    columns = {name: shard.text(name, rows) for name in (*_TEXT, *map(context_field, context))}
    described = {
        "user_id": np.where(run_starts(shard.user)[rows], "a new user", "a known user"),
        "reward": np.where(shard.reward[rows] > 0, "above 0", "0"),
        "propensity": np.where(shard.propensity[rows] > 0, "above 0", ""),
    }
    columns.update({name: pa.array(values, pa.string()) for name, values in described.items()})
    return pa.RecordBatch.from_pydict(
        {
            name: pa.ListArray.from_arrays([0, len(rows)], pc.cast(values, pa.binary()))
            for name, values in columns.items()
        }
    )


def statistics_path(folder: str) -> str:
    return files.join(folder, f"Split-{EVENTS_SPLIT}", "FeatureStats.pb")


def read_anomalies(folder: str, split: str) -> anomalies_pb2.Anomalies:
    return anomalies_pb2.Anomalies.FromString(
        files.read_bytes(files.join(folder, split, "SchemaDiff.pb"))
    )


def describe_drift(anomalies: str, statistics: str, baseline: str) -> list[str]:
    """Returns a sentence for each column that has drifted.

    Args:
      anomalies: the folder of DistributionValidator's findings.
      statistics: the folder of this round's statistics.
      baseline: the folder of the incumbent's statistics.
    """
    found = read_anomalies(anomalies, f"SplitPair-{EVENTS_SPLIT}_{EVENTS_SPLIT}")
    now, before = _shares(statistics), _shares(baseline)
    sentences = []
    for name in sorted(found.anomaly_info.keys() & now.keys() & before.keys()):
        old, new = before[name], now[name]
        moved = sorted(old | new, key=lambda value: (-abs(new[value] - old[value]), value))
        changes = [
            f"{_quoted(value)} went from {old[value]:.0%} to {new[value]:.0%}"
            for value in moved[:2]
            if abs(new[value] - old[value]) > THRESHOLD / 2
        ]
        column = name.removeprefix(context_field(""))
        sentences.append(f"In the column {column}, {' and '.join(changes)} of new events.")
    return sentences


def describe_new_types(rewards: dict[str, float], known: dict[str, float]) -> list[str]:
    """Returns a sentence for each new event type, however rare it is.

    Renaming a rare type moves no share far enough for DistributionValidator to notice.

    Args:
      rewards: the reward of each event type in this round's log.
      known: the same for the incumbent's round.
    """
    return [
        f"The event type {_quoted(name)} is new, and earns {reward:g}."
        for name, reward in rewards.items()
        if name not in known
    ]


def _quoted(value: str) -> str:
    return repr(value[:60]) if value else "(empty)"


def _shares(folder: str) -> dict[str, dict[str, float]]:
    """Each value's share, for each column with enough events to tell."""
    found = statistics_pb2.DatasetFeatureStatisticsList.FromString(
        files.read_bytes(statistics_path(folder))
    )
    shares: dict[str, dict[str, float]] = {}
    for feature in (feature for dataset in found.datasets for feature in dataset.features):
        total = feature.string_stats.common_stats.tot_num_values
        if total >= _LEAST_EVENTS:
            buckets = feature.string_stats.rank_histogram.buckets
            shares[feature.path.step[0]] = defaultdict(
                float, {b.label: b.sample_count / total for b in buckets}
            )
    return shares
