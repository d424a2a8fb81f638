"""What the steps report, and `metrics.json`, which gathers it."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel

AT = 10  # The length of the list that is scored.


class Accuracy(BaseModel):
    """Over the first AT places. Each held-out action counts by its reward."""

    ndcg: float
    hit_rate: float
    mrr: float
    coverage: float  # The share of the catalogue that is recommended to anyone.


class Evaluation(BaseModel):
    users: int
    requests: int
    is_finite: bool
    accuracy: dict[str, Accuracy]  # Under "model" and each rule's name. Empty with no requests.


class Difference(BaseModel):
    """The model's NDCG minus a rival's, paired by user, with a 95% interval."""

    mean: float
    low: float
    high: float


class GateResult(BaseModel):
    passed: bool
    reason: str
    evaluation: Evaluation
    against: dict[str, Difference]


class TrainingSummary(BaseModel):
    model_id: str
    steps: int
    passes: float
    seconds: float
    stopped_by: str
    kl: float | None  # In nats. Near 0, z tells the policy nothing.


class DataMetrics(BaseModel):
    """rows_read is the sum of the other counts of rows."""

    files: int
    rows_read: int
    rows_used: int
    rows_rejected: int
    rows_duplicate: int
    rows_waiting: int
    rows_over_user_limit: int
    rejected_because: dict[str, int]
    rejected_in: str | None
    cutoff: datetime
    newest_event: datetime


class Serving(BaseModel):
    version: int | None


class Metrics(BaseModel):
    format: Literal[1] = 1
    verdict: Literal["published", "refused"]
    reason: str
    finished_at: datetime
    model_id: str
    serving: Serving
    data: DataMetrics
    training: dict[str, TrainingSummary]
    evaluation: Evaluation
    gate: GateResult
    seconds: dict[str, float] = {}
