"""Rows that several files hold count once, and real repeats count each time."""

import numpy as np
import pandas as pd
import pytest

from intentrec.pipeline.experiments.simulator import simulate
from tests.support import ingested

ONCE = simulate(users=60)[["user_id", "item_id", "timestamp"]]
# Half of the rows are real repeats, and many share their time with other rows.
LOG = ONCE.loc[ONCE.index.repeat(np.random.default_rng(0).geometric(0.5, len(ONCE)))]
LOG = LOG.assign(timestamp=LOG.timestamp // 600_000 * 600_000).reset_index(drop=True)
THIRD = len(LOG) // 3
DEALT = np.random.default_rng(1).integers(8, size=len(LOG))
LAYOUTS = {
    "two exports that overlap, each cut within an instant": [LOG[: 2 * THIRD], LOG[THIRD + 1 :]],
    "three that overlap in turn": [LOG[: 2 * THIRD], LOG[THIRD // 2 : -100], LOG[THIRD:]],
    "an overlap of a few rows": [LOG[: THIRD + 40], LOG[THIRD:]],
    "a compacted file beside its parts": [LOG, LOG[:THIRD], LOG[THIRD:-1], LOG[-1:]],
    "a compacted file beside its shards": [LOG, *(LOG[n == DEALT] for n in range(8))],
    "dealt into eight shards": [LOG[n == DEALT] for n in range(8)],
    "dealt into two": [LOG[DEALT < 4], LOG[DEALT >= 4]],
    "cut within an instant": [LOG[: THIRD + 1], LOG[THIRD + 1 :]],
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_the_files_give_the_logs_events(tmp_path, name):
    (tmp_path / "logs").mkdir()
    for number, rows in enumerate(LAYOUTS[name]):
        rows.to_csv(tmp_path / f"logs/{number}.csv", index=False)
    summary, table = ingested(tmp_path / "logs", tmp_path / "events")
    assert summary.rows_duplicate == sum(map(len, LAYOUTS[name])) - len(LOG)
    found, expected = (rows[list(LOG)].value_counts().sort_index() for rows in (table, LOG))
    pd.testing.assert_series_equal(found, expected)
