"""What the steps report, and `metrics.json`, which gathers it."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from intentrec.schemas.events import RefusedEvents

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
    accuracy: dict[str, Accuracy]  # Under "model" and each rival's name. Empty with no requests.


class Difference(BaseModel):
    """The model's NDCG minus a rival's, paired by user, with a 95% interval."""

    users: int
    ndcg: float
    rival_ndcg: float
    mean: float
    low: float
    high: float


class GateResult(BaseModel):
    passed: bool
    reason: str
    evaluation: Evaluation
    against: dict[str, Difference]
    recent_ndcg: list[float]  # What later rounds are held to, if this model ships.
    drift: list[str]


class TrainingSummary(BaseModel):
    model_id: str
    is_warm: bool
    batch_size: int
    steps: int
    passes: float
    seconds: float
    stopped_by: str
    kl: float | None  # In nats. Near 0, z tells the policy nothing.


class DataMetrics(BaseModel):
    """rows_read is the sum of the other counts of rows."""

    files: int
    files_parsed: int
    new_events: int
    rows_read: int
    rows_used: int
    rows_rejected: int
    rows_duplicate: int
    rows_waiting: int
    rows_excluded: int
    rows_refused: int
    rows_over_user_limit: int
    rejected_because: dict[str, int]
    rejected_in: str | None
    refused: list[RefusedEvents]
    contents: str  # As in `LogSummary`.
    cutoff: datetime
    newest_event: datetime


class Serving(BaseModel):
    version: int | None = None
    model_id: str | None = None
    newest_event: datetime | None = None  # That it has learned.


class Metrics(BaseModel):
    """A round that trains no model has none of the figures about one."""

    format: Literal[1] = 1
    round: int = 0  # These three are filled in when the round is recorded.
    finished_at: datetime | None = None
    serving: Serving = Serving()
    verdict: Literal["published", "refused", "held", "unchanged"]
    reason: str
    settings: str  # Their digest.
    data: DataMetrics
    model_id: str | None = None
    start: Literal["warm", "cold"] | None = None
    training: dict[str, TrainingSummary] = {}
    evaluation: Evaluation | None = None
    gate: GateResult | None = None
    seconds: dict[str, float] = {}
