import json

import pandas as pd

import tests.bucket  # noqa: F401
from intentrec.pipeline.cli.main import main
from intentrec.pipeline.experiments.simulator import simulate
from tests.site import Site, days

LOG = simulate(users=200, items_per_topic=10)


def test_whole_rounds_with_the_log_and_the_output_in_a_bucket(tmp_path):
    site = Site(tmp_path, scheme="bucket://")
    logs, out = site.config().logs, site.out.path
    for version, start, log in ((1, "cold", days(LOG, 0, 11)), (2, "warm", days(LOG, 11, 14))):
        log.to_parquet(site.logs / f"{version}.parquet")
        assert main(["run", logs, "--out", out]) == 0
        metrics = json.loads((site.path / "metrics.json").read_text())
        assert (metrics["start"], metrics["serving"]["version"]) == (start, version)
    assert "incumbent" in metrics["gate"]["against"]
    assert "step " in (site.path / "intentrec.log").read_text()
    assert main(["recommend", out, logs, "-o", str(tmp_path / "all.parquet")]) == 0
    assert set(pd.read_parquet(tmp_path / "all.parquet").user_id) == set(LOG.user_id)
    assert [main([command, out]) for command in ("rollback", "history", "resume")] == [0] * 3
    assert site.out.versions() == [1, 2, 3]

    # After the rollback, the second file is new again. After that, only the items table is.
    items = logs.replace("/logs", "/items.csv")
    for version, rows in ((4, "toys-1"), (5, "toys-1\nfresh")):
        (tmp_path / "items.csv").write_text(f"item_id\n{rows}\n")
        assert main(["run", logs, "--out", out, f"--set=items={items}"]) == 0
        metrics = json.loads((site.path / "metrics.json").read_text())
        assert (metrics["verdict"], metrics["serving"]["version"]) == ("published", version)
    assert metrics["data"]["new_events"] == 0
