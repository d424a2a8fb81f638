"""What a model learns from impressions and their outcomes, and from dislikes."""

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from benchmarks.learning.click_rates import in_own_rows
from intentrec.components.events.worth import log_worth
from intentrec.models.features.tastes import CLUSTERS, FOLDS, fit_tastes
from intentrec.models.losses.objectives import poisson_fit
from intentrec.models.losses.softmax import Scores
from intentrec.models.training.loop import Training
from intentrec.pipeline.experiments.world import World
from intentrec.schemas.events import to_datetime
from intentrec.schemas.split import TICKS
from tests.support import APP, START, prepare, recommender_of, request

NOW = int(APP.shown.timestamp.max()) + 1


@pytest.fixture(scope="module")
def learned(app):
    training = Training(app.catalog("at_end"), app.config, app.paths(), np.ones(TICKS))
    training.run(40, 600, str(app.folder / "logs"))
    return training, recommender_of(training, app, app.catalog("at_end"))


def history_of(user):
    rows = APP.shown[APP.shown.user_id == user]
    kinds = np.where(rows.reward > 0, "click", "impression")
    return list(zip(rows.item_id.astype(str), kinds.tolist(), rows.timestamp, strict=True))


def top(recommender, histories):
    return (
        recommender.serve(request(histories, NOW + 10_000))["item_ids"][:, :10].numpy().astype(int)
    )


def test_it_closes_most_of_the_distance_from_the_click_rates_to_the_true_model(learned):
    table, best = (APP.share_by(s, 200) for s in (APP.click_rate_table(), APP.true_model()))
    ours = APP.share(top(learned[1], list(map(history_of, range(200)))))
    assert best - table > 0.25
    assert ours - table > 0.8 * (best - table)


def test_clicks_stay_in_view_behind_600_impressions(learned):
    flood = [("an item that nobody knows", "impression", NOW + n) for n in range(600)]
    clicks = [[event for event in history_of(user) if event[1] == "click"] for user in range(50)]
    lists = learned[1].serve(request([own + flood for own in clicks], NOW + 10_000))["item_ids"]
    lists = np.array([[int(i) for i in row if i.isdigit()][:10] for row in lists.numpy()])
    assert APP.share(lists) > APP.share_by(APP.click_rate_table(), 50) + 0.2


def test_a_low_place_is_not_read_as_dislike(learned):
    effects = learned[0].policy.places(tf.constant([1, 2, 3, 4, 0])).numpy()
    assert effects[3] - effects[0] == pytest.approx(-0.7 * np.log(4), abs=0.3)
    assert effects[4] == 0


def test_an_example_keeps_a_click_from_before_600_impressions(tmp_path):
    flood = pd.DataFrame({"user_id": -1, "item_id": 1, "timestamp": NOW - 10**9 + np.arange(700)})
    flood = flood.assign(event_type="impression", reward=1 * (flood.index == 0))
    examples = prepare(pd.concat([APP.shown[:2000], flood]), tmp_path).examples()
    [newest] = [e for e in examples if e["newest"] == [flood.timestamp.max()]]
    click, *later = newest["event_types"]
    assert click == b"click" and set(later) == {b"impression"} and len(later) >= 500


def test_a_users_own_clicks_never_reach_the_clusters_that_train_on_them():
    cells = APP.shown.groupby(["user_id", "item_id"]).reward.agg(["size", "sum"]).reset_index()
    cells = cells.set_axis(["user", "item", "events", "rewarded"], axis=1)
    cells["item"] += 1
    # Swapping two users' clicks leaves each item's rate, which all the fits share, as it was.
    swapped = cells.assign(
        user=cells.user.where(cells.index % 2 == 0, cells.user.replace({0: 4, 4: 0}))
    )
    one, other = (fit_tastes(found, 61)[0] for found in (cells, swapped))
    np.testing.assert_allclose(one[:, :CLUSTERS], other[:, :CLUSTERS], atol=1e-5)
    assert not np.allclose(one[:, CLUSTERS : FOLDS * CLUSTERS], other[:, CLUSTERS:-1], atol=1e-3)


def test_bait_is_worth_less_and_items_that_change_nothing_are_all_alike(app, tmp_path):
    world = World(users=800, seed=0)
    catalog = prepare(world.live(0, world.uniform_policy(), pd.DataFrame()), tmp_path).catalog()
    worth = pd.Series(np.exp(catalog.log_worth[1:]), catalog.items)[world.items]
    assert worth[world.is_bait].max() < worth[~world.is_bait].min()
    assert worth[world.is_bait].mean() < 0.6 * worth[~world.is_bait].mean()
    assert not app.catalog().log_worth.any()
    assert log_worth(pd.DataFrame(columns=["count"])).empty


def test_the_reward_models_best_rate_worked_out_by_hand():
    """Of 4 actions, one earned 2 and one lost 1: the rate is 2 / (4 + 1)."""
    log_rate = tf.Variable(np.log(0.4), dtype=tf.float32)
    with tf.GradientTape() as tape:
        fit = poisson_fit(log_rate, tf.constant([2.0, -1, 0, 0]), tf.ones(4))
    assert float(tape.gradient(fit, log_rate)) == pytest.approx(0, abs=1e-6)


def test_a_dislike_lowers_its_item_and_those_like_it_until_it_is_chosen_again(serve):
    def ranking(*kinds):
        history = [("coffee-2", "click", START), ("toys-2", "click", START)]
        history += [("toys-1", kind, START + n) for n, kind in enumerate(kinds, 1)]
        return serve(request([history], START + 60_000))["item_ids"][0].astype(str).tolist()

    def mean_rank_of_toys(kind):
        others = [item for item in ranking(kind) if item != "toys-1"]
        return np.mean(
            [others.index(f"toys-{n}") if f"toys-{n}" in others else 99 for n in range(2, 16)]
        )

    assert "toys-1" in ranking("click")[:10]
    assert "toys-1" not in ranking("click", "dislike", "impression")[:50]
    assert "toys-1" in ranking("click", "dislike", "click")[:10]
    assert (
        mean_rank_of_toys("dislike") > mean_rank_of_toys("impression") > mean_rank_of_toys("click")
    )


def test_a_type_with_a_negative_reward_is_a_dislike_and_teaches(shop, tmp_path):
    log = shop.log.copy()
    log.loc[log.item_id == "toys-1", "event_type"] = "refund"
    prepared = prepare(log, tmp_path, rewards={"click": 1, "refund": -1})
    catalog = prepared.catalog()
    assert catalog.event_types == ["click", "dislike", "search"]
    assert min(min(example["returns"]) for example in prepared.examples()) <= -1
    training = Training(catalog, prepared.config, prepared.paths(), np.ones(TICKS))
    types, sign = training.batches.reader.types(tf.constant([["refund", "click", "Impression"]]))
    assert (types[0, 0], sign[0].numpy().tolist()) == (b"dislike", [-1, 1, 0])

    batch = next(training.sample())
    log_policy = tf.Variable(-tf.ones_like(batch.actions.weight))
    with tf.GradientTape() as tape:
        loss = training.objective.terms(None, batch, None, Scores(log_policy, None)).loss
    assert min(batch.actions.weight) < 0
    np.testing.assert_equal(
        np.sign(tape.gradient(loss, log_policy)), -np.sign(batch.actions.weight)
    )


def test_clicks_in_rows_of_their_own_give_the_same_taste_clusters(tmp_path):
    cutoff = {"cutoff": to_datetime(int(APP.shown.timestamp.quantile(0.9)))}
    joined, apart = (
        prepare(log, tmp_path / str(n), split=cutoff).catalog().taste_vectors[1:, -1]
        for n, log in enumerate((APP.shown, in_own_rows(APP.shown)))
    )
    assert (apart / joined).mean() == pytest.approx(1, abs=0.02)


def test_lifts_come_close_to_the_two_values_that_the_world_has():
    cells = APP.shown.assign(user=APP.shown.user_id, item=APP.shown.item_id + 1, events=1.0)
    cells = cells.groupby(["user", "item"], as_index=False)[["events", "reward"]].sum()
    vectors, shares = fit_tastes(cells.rename(columns={"reward": "rewarded"}), APP.shape.items + 1)
    logs = vectors[1:, :-1][:, shares.ravel() > np.log(0.05)]
    # A third of the users click six times as often: 2.25 times the mean, against 0.375 times.
    assert np.median(np.abs(logs[..., None] - np.log([2.25, 0.375])).min(2)) < 0.15
