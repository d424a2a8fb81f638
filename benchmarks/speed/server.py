"""`intentrec serve` over HTTP: the whole loop with `run --every`, and then under load."""

import asyncio
import json
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import aiohttp
import numpy as np
import pandas as pd
import pyarrow as pa

from benchmarks.product import run_command
from intentrec.components.serving.exported import Export
from intentrec.components.serving.recommendations import Controls
from intentrec.pipeline.experiments.closed_loop import with_histories
from intentrec.pipeline.experiments.world import INTENTS, SLATE, World
from intentrec.schemas.events import DAY_MS

USERS, WAVES, SLATES, CALLERS, SECONDS = 1_000, 4, 4, 128, 15
COMMAND = str(Path(sys.executable).with_name("intentrec"))


@contextmanager
def running(*arguments: object) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen(
        [COMMAND, *map(str, arguments)], stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            yield process
        finally:
            process.terminate()
            process.communicate()


@contextmanager
def serving(folder: Path) -> Iterator[str]:
    """Serves `folder`/out, and yields the address."""
    with running("serve", folder / "out", "--log", folder / "logs", "--port", 0) as process:
        assert process.stdout
        yield process.stdout.readline().split()[-1]


async def post_all(url: str, bodies: list[Any]) -> list[tuple[Any, float]]:
    """Each body's reply and seconds, with CALLERS at a time. Any failure raises."""
    places = asyncio.Semaphore(CALLERS)
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0), raise_for_status=True
    ) as http:

        async def post(body: Any) -> tuple[Any, float]:
            async with places:
                started = time.perf_counter()
                async with http.post(url, json=body) as reply:
                    return await reply.json(), time.perf_counter() - started

        return await asyncio.gather(*map(post, bodies))


def visit(world: World, address: str, wave: int) -> float:
    """Every user sees SLATES slates and clicks as the world says. Returns the click rate."""
    random, clicks = np.random.default_rng(wave), []
    users = [f"user-{number}" for number in range(USERS)]
    for _ in range(SLATES):
        replies = asyncio.run(
            post_all(f"{address}/recommend", [{"user_id": u, "k": SLATE} for u in users])
        )
        shown = np.array([[item["item_id"] for item in reply["items"]] for reply, _ in replies])
        item = world.items.get_indexer(shown.ravel()).reshape(shown.shape)
        rates = world.click_rates(item, np.arange(USERS) % len(INTENTS), np.arange(USERS) // 3 % 8)
        clicks.append(is_clicked := random.random(rates.shape) < rates)
        events = [
            {"user_id": users[user], "item_id": shown[user, place], "event_type": "click"}
            for user, place in zip(*np.nonzero(is_clicked), strict=True)
        ]
        asyncio.run(post_all(f"{address}/events", [{"events": [event]} for event in events]))
    return float(np.mean(clicks))


def _first_log(world: World) -> pd.DataFrame:
    """A day's clicks on random slates, without the impressions, and ending yesterday."""
    log = world.live(0, world.uniform_policy(), pd.DataFrame())
    log = log[log.event_type == "click"][
        ["user_id", "item_id", "timestamp", "event_type", "category"]
    ]
    return log.assign(
        timestamp=log.timestamp - log.timestamp.max() + int(time.time() * 1000) - DAY_MS
    )


def _await_round(out: Path, rows: int) -> dict[str, Any]:
    """Waits until a round has read more than `rows` rows, and no other has followed for a while."""
    latest, since = None, time.monotonic()
    while True:
        time.sleep(1)
        metrics = json.loads((out / "metrics.json").read_text())
        if metrics["round"] != latest:
            latest, since = metrics["round"], time.monotonic()
        if metrics["data"]["rows_read"] >= rows and time.monotonic() - since > 5:
            return metrics


def run_server(work: Path) -> Iterator[tuple[str, dict[str, float]]]:
    shutil.rmtree(work, ignore_errors=True)
    world, live, frozen = World(USERS, 0), work / "live", work / "frozen"
    for folder in (live, frozen):
        (folder / "logs").mkdir(parents=True)
        (log := _first_log(world)).to_parquet(folder / "logs/first.parquet")
        run_command(folder / "logs", folder / "out")
    with serving(frozen) as address:
        yield "frozen", {f"wave {wave}": visit(world, address, wave) for wave in range(WAVES)}
    rates, rows = {}, len(log)
    with (
        serving(live) as address,
        running("run", live / "logs", "--out", live / "out", "--every", 20),
    ):
        for wave in range(WAVES):
            rates[f"wave {wave}"] = rate = visit(world, address, wave)
            rows += round(USERS * SLATES * SLATE * (1 + rate))
            _await_round(live / "out", rows)
            yield "retrained", rates
    yield "load", run_load(live, log)


def run_load(folder: Path, log: pd.DataFrame) -> dict[str, float]:
    """Requests a second with and without HTTP. A rollback falls in the middle of a second run."""
    users = [f"user-{number}" for number in range(USERS)]
    served = pd.read_parquet(folder / "logs/intentrec-served", columns=list(log))
    served["timestamp"] = (
        served.timestamp.dt.tz_localize(None).to_numpy("datetime64[ms]").astype(np.int64)
    )
    asked = pd.DataFrame({"user_id": users, "timestamp": served.timestamp.max() + 1, "device": ""})
    requests: pa.Table = Controls(explore=1).added_to(
        with_histories(asked, pd.concat([log, served]))
    )
    users, requests = 4 * users, pa.concat_tables([requests] * 4)
    export = Export(str(max((folder / "out/serving").iterdir(), key=lambda path: int(path.name))))
    export.call("slate", requests[:256])
    started = time.perf_counter()
    export.call("slate", requests)
    direct = len(users) / (time.perf_counter() - started)
    with serving(folder) as address:
        bodies, started = [{"user_id": user} for user in users], time.perf_counter()
        seconds = [own for _, own in asyncio.run(post_all(f"{address}/recommend", bodies))]
        rate = len(users) / (time.perf_counter() - started)
        with running("rollback", folder / "out"):
            models, until = set(), time.monotonic() + SECONDS
            while time.monotonic() < until:
                models |= {
                    r["model_id"]
                    for r, _ in asyncio.run(post_all(f"{address}/recommend", bodies[:USERS]))
                }
    return {
        "in process, a second": direct,
        "over HTTP, a second": rate,
        "99th percentile, ms": 1000 * float(np.quantile(seconds, 0.99)),
        "models that answered across a rollback": len(models),
    }
