"""Runs the data steps' plain functions, on real Beam, for the tests that need their output."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import tensorflow as tf
from apache_beam.options.pipeline_options import PipelineOptions

from benchmarks.learning.worlds import Shape, TasteWorld
from intentrec.components.events.catalogs import build_catalogs, read_catalog
from intentrec.components.events.event_table import Shard
from intentrec.components.events.ingestion import ingest
from intentrec.components.events.splitting import split
from intentrec.components.examples.writing import Outputs, write_behaviour
from intentrec.components.output.folder import OutputFolder
from intentrec.components.runtime.workers import Workers
from intentrec.components.topics import find_topics
from intentrec.models.serving.recommender import Recommender
from intentrec.pipeline.runners.beam import LOCAL_ARGS
from intentrec.schemas.config import Config, ServingConfig
from intentrec.schemas.folder import Start
from intentrec.schemas.signatures import ExportCard
from intentrec.schemas.split import SplitPlan

APP = TasteWorld(Shape(60, 3, 500, 10, 4, 0.07, position_bias=0.7), seed=0)
START = 1_700_000_000_000


def workers(folder):
    return Workers(PipelineOptions(LOCAL_ARGS), str(folder))


def ingested(logs, folder, **settings):
    """The summary and the whole event table."""
    config = Config(logs=str(logs), **settings)
    summary = ingest(config, OutputFolder(str(folder)), Start(), workers(folder), str(folder))
    return summary, event_table(folder, summary.shards)


def event_table(folder, shards):
    frames = [Shard.read(str(folder), n).table.to_pandas() for n in range(shards)]
    table = pd.concat(frames, ignore_index=True)
    return table.astype(dict.fromkeys(table.select_dtypes("category"), object))


@dataclass
class Prepared:
    folder: Path
    config: Config
    plan: SplitPlan
    log: pd.DataFrame

    def catalog(self, name="at_cutoff"):
        return read_catalog(str(self.folder / name))

    def paths(self, name="examples/Split-train"):
        return sorted(map(str, (self.folder / name).iterdir()))

    def examples(self, name="examples/Split-train"):
        """Each as a dict of lists."""
        parsed = map(
            tf.train.Example.FromString,
            tf.data.TFRecordDataset(self.paths(name)).as_numpy_iterator(),
        )
        return [
            {
                key: list(getattr(value, value.WhichOneof("kind")).value)
                for key, value in example.features.feature.items()
            }
            for example in parsed
        ]


def prepare(log, folder, **settings):
    folder.mkdir(exist_ok=True)
    log.to_parquet(folder / "log.parquet")
    config = Config(logs=str(folder / "log.parquet"), **settings)
    return run_data_steps(config, folder, OutputFolder(str(folder / "out")), Start(), log)


def run_data_steps(config, folder, out, start, log=None):
    events, beam = str(folder / "events"), workers(folder)
    ingest(config, out, start, beam, events)
    plan = split(events, config, start.warm, start.is_unjudged, start.is_trial)
    catalogs = (str(folder / "at_cutoff"), str(folder / "at_end"))
    build_catalogs(events, plan, config, beam, *catalogs)
    topics = find_topics(read_catalog(catalogs[0]), config.topics)
    outputs = Outputs(
        *(str(folder / name) for name in ("examples", "fresh", "sample", "test", "gate"))
    )
    write_behaviour(events, plan, catalogs, topics, config, beam, outputs)
    return Prepared(folder, config, plan, log)


def recommender_of(training, prepared, catalog=None, **serving):
    config = prepared.config.model_copy(
        update={"serving": ServingConfig(**serving), "model": training.policy.settings}
    )
    parts = training.policy, training.batches.trends, catalog or prepared.catalog()
    return Recommender(*parts, config, "round-1", training.queries)


def signatures_of(recommender, folder):
    """Saves and reloads it. Returns a function of a request and a signature's name."""
    recommender.export(str(folder))
    loaded = tf.saved_model.load(str(folder))

    def call(inputs, name="serving_default"):
        signature = loaded.signatures[name]
        reply = signature(**{key: inputs[key] for key in signature.structured_input_signature[1]})
        return {key: values.numpy() for key, values in reply.items()}

    return call


def request(histories, time, width=None, device="phone", user="someone"):
    """Inputs of `serving_default` for histories of (item, event type, time)."""
    width = width or max(1, *map(len, histories))
    rows = [[("", "", 0)] * (width - len(history)) + list(history) for history in histories]
    return {
        "user_id": tf.constant([user] * len(rows)),
        "request_time": tf.zeros(len(rows), tf.int64) + tf.constant(time, tf.int64),
        "item_ids": tf.constant([[event[0] for event in row] for row in rows]),
        "event_types": tf.constant([[event[1] for event in row] for row in rows]),
        "timestamps": tf.constant([[event[2] for event in row] for row in rows], tf.int64),
        "context_device": tf.constant([device] * len(rows)),
    }


def events_of(example, before=None):
    events = zip(example["item_ids"], example["event_types"], example["timestamps"], strict=True)
    return [event for event in events if before is None or event[2] < before]


def actions_in(examples):
    return Counter(
        (item.decode(), time)
        for example in examples
        for item, time, value in zip(
            example["item_ids"], example["timestamps"], example["returns"], strict=True
        )
        if value > 0
    )


def clicks_in(log):
    clicks = log[log.event_type == "click"]
    return Counter(zip(clicks.item_id, clicks.timestamp, strict=True))


def export_card(history_events):
    unread = {"signatures": [], "event_types": [], "reach_back_ms": 0, "k": 1}
    return ExportCard(model_id="m", context=["device"], history_events=history_events, **unread)
