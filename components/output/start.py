"""Decides whether a round can continue from the version that serves."""

from functools import reduce

from intentrec.components.logs.rewards import reward_of
from intentrec.components.output.folder import STATE, OutputFolder
from intentrec.components.output.versions import restorable_versions
from intentrec.components.runtime import files
from intentrec.schemas.config import READING, Config
from intentrec.schemas.folder import ModelRecord, Start, Trial

# With this many impressions, a folder that began with none tries a corrected policy. If
# that does not win, it tries again each time that they have doubled.
TRIAL_EVENTS = 10_000
# These change the model's shape, the meaning of its inputs, or what it has learned to want.
COLD_SETTINGS = (
    "columns",
    *(f"data.{name}" for name in READING),
    "behaviour.window_minutes",
    "behaviour.session_gap_minutes",
    "behaviour.outcome_minutes",
    "behaviour.horizon_minutes",
    "behaviour.discount",
    "model.kind",
    "model.intent",
    "model.intents",
    "model.correction",
    "model.encoder",
    "model.width",
    "model.without",
    "model.pooling",
    "model.ablation",
    "model.loss",
    "model.readout",
)


def choose_start(folder: OutputFolder, config: Config, cold: bool) -> Start:
    """Decides whether a round starts warm or cold.

    Args:
      folder: the output folder.
      config: the round's settings, which are compared with those of the serving model.
      cold: whether the user asked for a cold start.
    """
    version = folder.now_serving().version
    if version is None:
        return Start(is_forced_cold=cold)
    model = folder.model_of(version)
    state = folder.state_path(model.model_id) if model else ""
    if not model or not set(STATE) <= set(files.children(state, ".*")):
        reason = f"this folder has no training state for version {version}"
        return Start(is_forced_cold=cold, reason=reason, version=version)
    record = folder.read_record()
    has_policy = model.is_turned or bool(record and record.has_logging_policy)
    old, new = (settings.settled(has_policy) for settings in (model.settings, config))
    reason = "--cold was given" if cold else _why_cold(model, old, new)
    tried = files.find_record(folder.private(), Trial)
    is_trial = not (reason or has_policy) and config.model.correction == "auto"
    is_trial &= config.model.traits.is_policy and config.gate.enabled
    is_trial &= model.shown >= max(TRIAL_EVENTS, 2 * tried.shown if tried else 0)
    if is_trial:
        # It is noted now, so that a trial which fails in any way does not block later rounds.
        files.write_record(folder.private(), Trial(shown=model.shown))
        new = config.settled(True)
        reason = "the log now records enough of what was shown to try a corrected policy"
    # Earlier scores are not comparable once the rewards or the correction have changed.
    is_comparable = _keeps_rewards(model, new) and old.model.correction == new.model.correction
    return Start(
        warm=not reason,
        is_forced_cold=cold,
        is_trial=is_trial,
        reason=reason,
        version=version,
        export=folder.version_path(version) if version in restorable_versions(folder) else None,
        state=state,
        incumbent=model,
        recent_ndcg=model.recent_ndcg if is_comparable else [],
        recent_leads=model.recent_leads if is_comparable else [],
    )


def _keeps_rewards(model: ModelRecord, config: Config) -> bool:
    """Whether the rewards are unchanged for the event types that the model has learned from."""
    if config.rewards is None:
        return model.settings.rewards is None
    return all(reward_of(name, config.rewards) == old for name, old in model.rewards.items())


def _why_cold(model: ModelRecord, old: Config, config: Config) -> str:
    def value(settings: Config, name: str) -> object:
        return reduce(getattr, name.split("."), settings)

    if model.format == 1 and old.model.corrects:
        return "this release has a new form of the corrected policy"
    changed = [name for name in COLD_SETTINGS if value(config, name) != value(old, name)]
    changed += [] if _keeps_rewards(model, config) else ["rewards"]
    changed += [] if model.features == list(config.numeric_features) else ["the model's features"]
    if changed:
        return f"{' and '.join(changed)} changed"
    for start, end in config.data.exclude:
        was_excluded = any(span.start <= start and end <= span.end for span in old.data.exclude)
        if start <= model.newest_event and not was_excluded:
            return "data.exclude covers a time that the serving model has learned"
    return ""
