"""A log and an output folder, taken through rounds with everything real but the training."""

import shutil
import uuid

import pandas as pd

from intentrec.components.evaluation.blame import blamed_span
from intentrec.components.output.folder import CHECKPOINT, OutputFolder
from intentrec.components.output.start import choose_start
from intentrec.components.output.verdicts import describe_round
from intentrec.components.publishing.push import push
from intentrec.components.publishing.state import RoundState
from intentrec.components.runtime import files
from intentrec.pipeline.experiments.simulator import START_MS
from intentrec.schemas.config import Config
from intentrec.schemas.events import DAY_MS, LogSummary
from intentrec.schemas.folder import Candidate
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
        return event_table(self.work / "events", self.summary.shards)

    def finish(self, passed=True, **found):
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
            **found,
            blamed=blamed_span(
                str(self.work / "events"),
                self.data.plan,
                self.start.model_copy(update={"export": None}),
                self.data.config.behaviour,
            ),
        )
        candidate = Candidate(
            model=str(model),
            events=str(self.work / "events"),
            cases="",
            statistics=str(model / "stats"),
            start=self.start,
            plan=self.data.plan,
        )
        training = {"Trainer": trained, "CatchUp": trained}
        metrics = describe_round(self.data.config, candidate, training, evaluation, gate)
        state = RoundState(self.out, self.data.config, candidate, workers(self.work))
        return push(state, metrics, "<!-- verdict -->" * 2)

    def round(self, passed=True, **settings):
        return self.begin(**settings).finish(passed)
