import numpy as np
import pandas as pd
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score

from intentrec.components.events.event_table import Shard, encode
from intentrec.components.examples.novelty import novelty
from intentrec.components.topics import find_topics
from intentrec.schemas.config import TopicsConfig
from tests.support import START, prepare


def test_topics_recover_the_groups_that_users_stay_in(tmp_path):
    random, user = np.random.default_rng(0), np.arange(6000) // 10
    group = np.where(random.random(6000) < 0.9, user % 4, random.integers(4, size=6000))
    item = [f"{g}-{n}" for g, n in zip(group, random.integers(25, size=6000), strict=True)]
    log = pd.DataFrame({"user_id": user, "item_id": item, "timestamp": START + np.arange(6000)})
    log.loc[10, ["user_id", "item_id"]] = -1, "alone"
    topics = find_topics(prepare(log, tmp_path).catalog(), TopicsConfig(clusters=4)).to_pandas()
    assert len(topics) == 100
    assert adjusted_rand_score(topics.item.str[0], topics.topic) > 0.95


EVENTS = st.tuples(
    st.sampled_from("uv"),
    st.integers(1, 5),
    st.sampled_from(["", "a", "b", "c", "d"]),
    st.sampled_from(["click", "impression"]),
    st.sampled_from([0, 1]),
)


@given(st.lists(EVENTS, min_size=1, max_size=25).map(sorted))
def test_novelty_against_a_naive_loop(events):
    user, time, item, kind, reward = zip(*events, strict=True)
    text = {"user_id": user, "item_id": item, "event_type": kind}
    columns = {name: encode(pa.chunked_array([values])) for name, values in text.items()}
    shard, topic = Shard(pa.table(columns | {"timestamp": time})), {"a": 0, "b": 0, "c": 1}
    topics = pa.table({"item": list(topic), "topic": list(topic.values())})
    found = novelty(shard, np.array(reward), topics, np.arange(len(events)))
    consumed = [e for e in events if e[2] and (e[3] == "click" or e[4])]
    for flags, thing in zip(found, (str, topic.get), strict=True):
        for flag, (who, when, *_) in zip(flags, events, strict=True):
            now = {thing(e[2]) for e in consumed if e[:2] == (who, when)} - {None}
            before = {thing(e[2]) for e in consumed if e[0] == who and e[1] < when}
            assert flag == (bool(now - before) if now else -1)
