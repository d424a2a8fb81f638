from collections import Counter

from intentrec.components.evaluation.baselines import rank_by_baselines


def test_the_rules_follow_the_log(shop):
    log = shop.log[(shop.log.timestamp < shop.plan.before_cutoff.stop) & (shop.log.item_id != "")]
    rules = rank_by_baselines(shop.catalog(), [["x", "y", "y", "toys-1", ""], []])
    counts = log.item_id.value_counts()
    assert counts[rules["popular"][0]].tolist() == counts[:10].tolist()
    assert rules["own_history"][0][:3] == ["y", "toys-1", "x"]
    after = Counter(
        log.item_id[
            (log.groupby("user_id").item_id.shift() == "toys-1") & (log.item_id != "toys-1")
        ]
    )
    assert after[rules["follows_last_item"][0][0]] == max(after.values())
    assert rules["own_history"][1] == rules["follows_last_item"][1] == rules["trending"][1]
