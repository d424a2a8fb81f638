"""A log and an output folder, taken through rounds with everything real but the training."""

import shutil
import uuid

import pandas as pd

from intentrec.components import files
from intentrec.components.memory import Candidate, Memory
from intentrec.components.output.folder import CHECKPOINT, OutputFolder
from intentrec.components.pusher import push
from intentrec.components.start import choose_start
from intentrec.pipeline.simulator import START_MS
from intentrec.schemas.config import Config
from intentrec.schemas.events import DAY_MS, LogSummary
from intentrec.schemas.metrics import Evaluation, GateResult, TrainingSummary
from tests.support import event_table, run_data_steps, workers


def days(log, first, stop):
    day = (log.timestamp - START_MS) / DAY_MS
    return log[(day >= first) & (day < stop)]


def contents(folder):
    return {
        path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }


class Site:
    def __init__(self, folder, scheme=""):
        self.logs, self.work, self.path = folder / "logs", folder / "work", folder / "out"
        self.out, self._scheme = OutputFolder(f"{scheme}{self.path}"), scheme
        self.logs.mkdir(parents=True, exist_ok=True)

    def write(self, name, *logs):
        pd.concat(logs).to_csv(self.logs / f"{name}.csv", index=False)

    def config(self, **settings):
        return Config(logs=f"{self._scheme}{self.logs}", **settings)

    def begin(self, cold=False, **settings):
        """The steps before the Trainer."""
        shutil.rmtree(self.work, ignore_errors=True)
        config = self.config(**settings)
        self.start = choose_start(self.out, config, cold)
        self.data = run_data_steps(config, self.work, self.out, self.start)
        self.summary = files.read_record(str(self.work / "events"), LogSummary)
        return self

    def events(self):
        return event_table(self.work / "events", self.summary.buckets)

    def finish(self, passed=True):
        """The Pusher, given a stand-in for a model and the Gate's word."""
        model_id, model = uuid.uuid4().hex, self.work / "model"
        for name in (
            CHECKPOINT,
            "stats",
            "Format-Serving/saved_model.pb",
            "Format-Serving/variables/data",
            "Format-Serving/assets/unavailable_items",
        ):
            files.write_text(str(model / name), model_id)
        trained = TrainingSummary(
            model_id=model_id,
            is_warm=False,
            batch_size=64,
            steps=1,
            passes=1,
            seconds=1,
            stopped_by="plan",
            kl=None,
        )
        evaluation = Evaluation(users=0, requests=0, is_finite=True, accuracy={})
        gate = GateResult(
            passed=passed,
            reason="Judged.",
            evaluation=evaluation,
            against={},
            recent_ndcg=[0.5],
            drift=[],
        )
        events, beam = str(self.work / "events"), workers(self.work)
        memory = Memory(self.out, self.data.config, self.start, events, self.data.plan, beam)
        candidate = Candidate(
            str(model), str(model / "stats"), {"Trainer": trained, "CatchUp": trained}
        )
        return push(memory, candidate, evaluation, gate)

    def round(self, passed=True, **settings):
        return self.begin(**settings).finish(passed)
