"""The Gate's rules. docs/pipeline.md lists them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from statistics import median

from intentrec.components.evaluation.accuracy import Scored
from intentrec.components.evaluation.baselines import CLICK_RATE, POPULAR, TRENDING
from intentrec.components.evaluation.scoring import Findings
from intentrec.schemas.config import GateConfig
from intentrec.schemas.metrics import (
    AT,
    INCUMBENT,
    MODEL,
    Difference,
    GateResult,
    Interval,
    Lead,
    RewardDifference,
    RewardEstimates,
)

MIN_USERS = 10
_JUDGING_USERS, _JUDGING_ACTIONS = 50, 250  # With less of both, a warm round is not yet judged.
RECENT_ROUNDS, RECENT_LEADS = 5, 24
_COLLAPSE = 0.5  # A score below this share of the usual one may be a collapse.
_ONE_IN_A_HUNDRED = 2.33  # Chance causes a fall of this many standard errors one time in a hundred.
_CLEAR_LEAD = 1.2
_LASTING = 2  # After this many refusals in a row, a lower score may be the new normal.
_MISSING_REWARDS = 20
LOGGED = "logged"  # The name of the log's own actions, as a baseline.
_NAMES = {INCUMBENT: "the serving model", POPULAR: "popularity", CLICK_RATE: "the click-rate table"}
# In AUC. Two rankers that are almost the same can differ significantly, and yet by nothing of note.
_CLEAR_AUC = 0.01


@dataclass
class Evidence:
    """Everything that the Gate decides by.

    Args:
      findings: the model's scores on the Gate's sample.
      by_return: whether the objective is judged by estimated return instead of accuracy.
      faults: the ways in which the examples break their schema.
      drift: a sentence for each drift. These are reported, but refuse nothing.
      recent_ndcg: the scores of the latest published rounds, oldest first.
      recent_leads: their leads over the best baseline, over more rounds.
      is_warm: whether the round continued from the serving model.
      is_trial: as in `Start`.
      refusals: how many rounds were refused since the serving model was published.
      missing_rewards: if no new event earns a reward, how many should have. Otherwise 0.
    """

    findings: Findings
    by_return: bool = False
    faults: list[str] = field(default_factory=list)
    drift: list[str] = field(default_factory=list)
    recent_ndcg: list[float] = field(default_factory=list)
    recent_leads: list[Lead] = field(default_factory=list)
    is_warm: bool = False
    is_trial: bool = False
    refusals: int = 0
    missing_rewards: float = 0


def decide(evidence: Evidence, settings: GateConfig) -> GateResult:
    """Applies the Gate's rules to `evidence`, and returns the verdict with its reason."""
    scored = evidence.findings.scored
    # A cold round's tail includes events that the incumbent has learned, which would flatter it.
    fair = scored.where(scored.chosen.is_fair)
    samples = {
        name: fair if name == INCUMBENT else scored for name in scored.ranks if name != MODEL
    }
    against = {name: own.against(name) for name, own in samples.items() if own.users >= MIN_USERS}
    simple = [name for name in against if name != INCUMBENT]
    best = max(simple, key=lambda name: against[name].rival_ndcg, default=None)
    ordered = evidence.findings.ordered
    asked = ordered.actions if ordered and evidence.by_return else fair.chosen
    is_judged = asked.user.nunique() >= _JUDGING_USERS or len(asked) >= _JUDGING_ACTIONS
    is_judged |= not (evidence.is_warm and settings.enabled)
    recent, has_collapsed = evidence.recent_ndcg, False
    if fair.users >= MIN_USERS:
        has_collapsed = bool(recent) and _is_far_below(fair, median(recent))
        # If this model ships despite a collapse, its score is the one to expect from now on.
        if is_judged:
            recent = [*([] if has_collapsed else recent), fair.ndcg][-RECENT_ROUNDS:]
    by_reward, collapse = _reward_differences(evidence.findings, evidence.is_trial), ""
    # Where users can only choose from what the serving model shows them, NDCG always favours it.
    is_served = fair.users >= MIN_USERS and (fair.chosen.propensity > 0).mean() > 0.5
    is_explained = not evidence.by_return and _has_new_level(against, evidence.refusals)
    if evidence.by_return or is_served:
        # NDCG then moves with the logging policy, so a fall may be harmless. It is excused if the
        # model beats the log's own actions, or orders them better than chance. A model of noise
        # could do neither.
        is_explained |= LOGGED in by_reward and by_reward[LOGGED].low > 0
        auc = evidence.findings.ordered and evidence.findings.ordered.auc(MODEL)
        is_explained |= bool(auc and auc.interval().low > 0.5 + _CLEAR_AUC)
    if has_collapsed and not is_explained:
        collapse = (
            f"The score has collapsed: NDCG@{AT} {fair.ndcg:.4f} on {fair.users:,} held-out users, "
            f"where recent rounds scored {median(evidence.recent_ndcg):.4f}."
        )
    compared: Mapping[str, Difference | RewardDifference] = against
    if evidence.by_return:
        compared, best = by_reward, CLICK_RATE if CLICK_RATE in by_reward else None
    elif is_served:
        by_name = {
            name: (by_reward if name == INCUMBENT else against).get(name) for name in against
        }
        compared = {name: found for name, found in by_name.items() if found}
    leads, slide = evidence.recent_leads, ""
    if best:
        lead = Lead.model_validate({"measure": "ndcg"} | compared[best].model_dump())
        if evidence.by_return or not is_served:
            slide = _describe_slide(lead, best, compared.get(INCUMBENT), evidence.recent_leads)
        if is_judged:
            leads = [*([] if has_collapsed or slide else leads), lead][-RECENT_LEADS:]
    passed, reason = _judge(evidence, settings, compared, best, collapse or slide)
    if passed and evidence.is_trial:
        passed = INCUMBENT in compared and compared[INCUMBENT].low > 0
        outcome = "wins, and takes over" if passed else "does not win, so rounds go on without it"
        reason = f"A corrected policy {outcome}. {reason}"
    return GateResult(
        passed=passed,
        reason=reason,
        evaluation=evidence.findings.evaluation,
        against=against,
        reward_against=by_reward,
        recent_ndcg=recent,
        recent_leads=leads,
        is_judged=is_judged,
        has_collapsed=bool(collapse),
        best_baseline=best,
        drift=evidence.drift,
    )


def _describe_slide(lead: Lead, best: str, incumbent: Interval | None, recent: list[Lead]) -> str:
    """Says why a model that may tie with the serving one must still not replace it, if it must not.

    Args:
      lead: its lead over the `best` baseline.
      incumbent: its lead over the serving model, if they could be compared.
      recent: the leads of the latest published rounds, the serving model's last.
    """
    recent = [past for past in recent if past.measure == lead.measure]
    # A refusal gains nothing where the serving model is no better, as when users have changed.
    if not (incumbent.mean < 0 if incumbent else recent and lead.mean < recent[-1].mean):
        return ""
    if lead.high < 0 and lead.measure == "ndcg":
        return f"The model is below both {_name(best)} and the serving model."
    peak = max(recent, key=lambda past: past.low, default=None)
    if incumbent and peak and lead.high < peak.low:
        return (
            f"Its losses have added up: it leads the best baseline by {lead.mean:.4f}, where a "
            f"recent round led by {peak.mean:.4f}."
        )
    return ""


def _reward_differences(findings: Findings, is_trial: bool) -> dict[str, RewardDifference]:
    """The model's lead over each baseline, in estimated return or else in per-user AUC."""
    estimated, ordered = findings.estimated, findings.ordered
    if estimated is None:
        return {}
    found = {LOGGED: estimated.against(None)}
    for name in (POPULAR, CLICK_RATE, INCUMBENT):
        is_all = name != INCUMBENT
        lead = None
        if name in estimated.chances:
            lead = estimated.where(estimated.actions.is_fair | is_all).against(name)
        if ordered and name in ordered.scores:
            by_order = ordered.where(ordered.actions.is_fair | is_all).against(name)
            # An estimate can be so noisy that any model ties. The order then has the last word.
            is_clear = by_order and (_loses(by_order) or (is_trial and by_order.low > 0))
            if lead is None or (is_clear and lead.low <= 0 <= lead.high):
                lead = by_order
        found[name] = lead
    return {baseline: difference for baseline, difference in found.items() if difference}


def _judge(
    evidence: Evidence,
    settings: GateConfig,
    against: Mapping[str, Difference | RewardDifference],
    best: str | None,
    decline: str,
) -> tuple[bool, str]:
    scored, evaluation = evidence.findings.scored, evidence.findings.evaluation
    if not evaluation.is_finite:
        return False, "The model has weights or scores that are not finite."
    if not settings.enabled:
        return True, "The model is finite, and the gate is turned off."
    if evidence.faults:
        return False, f"The examples break their schema. {' '.join(evidence.faults)}"
    if evidence.missing_rewards >= _MISSING_REWARDS:
        due = f"{evidence.missing_rewards:,.0f}"
        return False, f"No new event earns a reward, where about {due} should have."
    baselines = [baseline for baseline in _NAMES if baseline in against]
    losses = [baseline for baseline in baselines if _loses(against[baseline])]
    if decline or losses:
        told = dict.fromkeys([*losses, *filter(None, [best])])
        sentences = [_compare(name, against[name], name == best) for name in told]
        return False, " ".join(filter(None, [decline, *sentences]))
    if not baselines and evidence.by_return:
        why = _why_no_estimate(evaluation.reward)
        return True, (
            f"The model is finite. Its reward cannot be compared, since {why}, and too few "
            "held-out users have both a rewarded and an unrewarded action."
        )
    if not baselines:
        return True, f"The model is finite. {scored.users} held-out users are too few to tell more."
    # Beating popularity says little where another baseline is better.
    told = dict.fromkeys([name for name in baselines if name != POPULAR] + [best or baselines[-1]])
    sentences = [_compare(name, against[name], name == best) for name in told]
    if INCUMBENT in scored.ranks and INCUMBENT not in against:
        sentences.append(
            "The events that are new to the serving model support no comparison with it."
            if evidence.by_return
            else "Too few users have events that are new to the serving model to compare with it."
        )
    return True, " ".join(sentences)


def _why_no_estimate(reward: RewardEstimates) -> str:
    if reward.why_none:
        return reward.why_none
    return reward.rankers[MODEL].why_none or f"for popularity {reward.rankers[POPULAR].why_none}"


def _loses(found: Difference | RewardDifference) -> bool:
    is_auc = isinstance(found, RewardDifference) and found.measure == "auc"
    return found.high < 0 and found.mean < -_CLEAR_AUC * is_auc


def _name(baseline: str) -> str:
    return _NAMES.get(baseline, baseline)


def _compare(baseline: str, found: Difference | RewardDifference, is_best: bool) -> str:
    verb = "loses to" if _loses(found) else "beats" if found.low > 0 else "ties with"
    if isinstance(found, RewardDifference):
        measure = "a per-user AUC" if found.measure == "auc" else "an estimated return"
        figures = f"{measure} of {found.reward:.4g} against {found.rival_reward:.4g}"
    else:
        figures = f"NDCG@{AT} {found.ndcg:.4f} against {found.rival_ndcg:.4f}"
    name = _name(baseline) + ", the best baseline" * (is_best and isinstance(found, Difference))
    return (
        f"The model {verb} {name}: {figures}, on {found.users:,} held-out users (95% interval of "
        f"the lead: {found.low:+.4f} to {found.high:+.4f})."
    )


def _is_far_below(scored: Scored, usual: float) -> bool:
    """Whether NDCG is under half of `usual`, and lower than chance can explain.

    The standard error is that of a model as good as usual. The measured one would not do, because
    a model whose gains are all 0 shows no spread.
    """
    error = math.sqrt(usual * (1 - usual) / scored.effective_requests)
    return scored.ndcg < min(_COLLAPSE * usual, usual - _ONE_IN_A_HUNDRED * error)


def _has_new_level(against: dict[str, Difference], refusals: int) -> bool:
    """Whether a collapsed score is real, because users have become harder to predict.

    In that case the model still clearly beats the baselines, which a model of noise does not.
    """

    def leads(baseline: str) -> bool:
        found = against.get(baseline)
        return found is not None and found.low > 0 and found.ndcg > _CLEAR_LEAD * found.rival_ndcg

    return leads(POPULAR) and leads(TRENDING) and (leads(INCUMBENT) or refusals >= _LASTING)
