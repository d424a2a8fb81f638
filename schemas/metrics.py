"""What the steps report, and `metrics.json`, which gathers it."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from intentrec.schemas.events import LogNotes, RefusedEvents
from intentrec.schemas.records import Record

AT = 10  # The length of the list that is scored.
MODEL, INCUMBENT, SAMPLED = "model", "incumbent", "model_sampled"


class Accuracy(BaseModel):
    """Ranking metrics over the first AT places. Each held-out action is weighted by its reward."""

    ndcg: float
    hit_rate: float
    mrr: float
    coverage: float  # The share of the catalogue that is recommended to anyone.


class Interval(BaseModel):
    """An estimate, with 95% confidence."""

    mean: float
    low: float
    high: float


class RewardEstimate(BaseModel):
    """A ranker's estimated return per action. If there is no estimate, `why_none` says why."""

    effective_sample_size: float
    coverage: float  # The mean of π/β: how much of the ranker's choices the log could have held.
    ips: Interval | None = None
    snips: Interval | None = None
    doubly_robust: Interval | None = None
    why_none: str | None = None


class RewardEstimates(BaseModel):
    actions: int = 0
    propensities: Literal["logged", "estimated"] | None = None
    logged: Interval | None = None  # What the log's own actions returned.
    rankers: dict[str, RewardEstimate] = {}
    why_none: str | None = None


class Slice(BaseModel):
    name: str
    actions: int
    ndcg: dict[str, float]  # By ranker.


class Evaluation(Record):
    FILE = "evaluation.json"

    users: int
    requests: int
    is_finite: bool
    # Keyed by "model" and each baseline's name. It is empty if there are no requests.
    accuracy: dict[str, Accuracy]
    slices: list[Slice] = []
    most_recommended: dict[str, float] = {}  # Each item's share of the lists that it is in.
    reward: RewardEstimates = RewardEstimates()


class Difference(Interval):
    """The model's NDCG minus a baseline's, paired by user."""

    users: int
    ndcg: float
    rival_ndcg: float


class RewardDifference(Interval):
    """The model's self-normalised estimate of the return minus a baseline's, paired by user."""

    measure: Literal["snips", "auc"] = "snips"  # With `auc`, the figures are per-user AUCs.
    users: int
    reward: float
    rival_reward: float


class Lead(Interval):
    """A model's lead over the best simple baseline, in NDCG or a `RewardDifference`'s measure."""

    measure: str


class GateResult(Record):
    FILE = "gate.json"

    passed: bool
    reason: str
    evaluation: Evaluation
    against: dict[str, Difference]
    reward_against: dict[str, RewardDifference] = {}
    recent_ndcg: list[float]  # What later rounds are held to, if this model ships.
    recent_leads: list[Lead] = []  # Likewise.
    is_judged: bool = True  # False where a warm round had too few users to be sure of much.
    has_collapsed: bool = False
    best_baseline: str | None = None
    # After a refusal: the first time of the new events that are to blame, and the first after them.
    blamed: tuple[int, int] | None = None
    drift: list[str]


class IntentProfile(BaseModel):
    """A discrete intent. The behaviours are means of the columns of x and y, as plain counts."""

    share: float
    past: dict[str, float]
    future: dict[str, float]


class IndexSummary(BaseModel):
    items: int
    partitions: int = 0  # An exact index has none.
    scanned: int  # How many items are scanned for each request.
    recall: float = 1


class Curves(Record):
    """Each figure of a Trainer, as pairs of a step and a value."""

    FILE = "curves.json"

    points: dict[str, list[tuple[int, float]]] = {}


class TrainingSummary(Record):
    FILE = "training.json"

    model_id: str
    correction: str = "none"
    is_warm: bool
    batch_size: int
    steps: int
    passes: float
    seconds: float
    stopped_by: str
    kl: float | None  # In nats. Near 0, z tells the policy nothing.
    surprise: dict[str, float] = {}  # The KL term over the last steps, by kind of moment.
    intents: list[IntentProfile] = []
    index: IndexSummary | None = None
    warning: str = ""  # A sentence for the round's verdict, such as that a GPU went unused.


class DataMetrics(LogNotes):
    """What became of the log's rows. `rows_read` is the sum of the other counts of rows."""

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
    contents: str  # These two are as in `LogSummary`.
    items: str = ""
    cutoff: datetime
    newest_event: datetime

    @property
    def left_out(self) -> dict[str, int]:
        """The rows that were not used, by reason, in words."""
        counts = {
            **{f"rejected, since {why}": rows for why, rows in self.rejected_because.items()},
            "named no user and no guest": self.rows_without_id,
            "were in another file too, or repeated an event_id": self.rows_duplicate,
            "came from a surge of new ids": self.rows_in_surge,
            "dated after the log thins out, and waiting": self.rows_waiting,
            "inside data.exclude": self.rows_excluded,
            "left out, since their round was refused": self.rows_refused,
            "past the limit of events for one user": self.rows_over_user_limit,
        }
        return {why: rows for why, rows in counts.items() if rows}


class Serving(BaseModel):
    version: int | None = None
    model_id: str | None = None
    newest_event: datetime | None = None  # The newest event that the model has learned.
    unavailable_items: int = 0


class Metrics(Record):
    """A round's figures. Those about a model are empty if the round trained none."""

    FILE = "metrics.json"

    format: Literal[1] = 1
    round: int = 0  # These three are filled in when the round is recorded.
    finished_at: datetime | None = None
    serving: Serving = Serving()
    verdict: Literal["published", "refused", "held", "unchanged"]
    reason: str
    settings: str  # The digest of the round's settings.
    data: DataMetrics
    # After a refusal whose events the next round takes up again: the version that serves meanwhile.
    restored: int | None = None
    model_id: str | None = None
    start: Literal["warm", "cold"] | None = None
    training: dict[str, TrainingSummary] = {}
    evaluation: Evaluation | None = None
    gate: GateResult | None = None
    seconds: dict[str, float] = {}
