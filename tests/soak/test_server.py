"""`run --every` and `serve` as processes on loopback. The tests share them, in order."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import httpx
import pandas as pd
import pytest
import tensorflow as tf
from playwright.sync_api import expect, sync_playwright

from benchmarks.speed.server import COMMAND
from intentrec.components.output.folder import OutputFolder
from intentrec.components.runtime import files
from intentrec.pipeline.cli.main import main
from intentrec.pipeline.experiments.simulator import simulate
from intentrec.pipeline.server.models import Model
from intentrec.pipeline.server.outbox import Outbox

LOG = simulate(users=60, items_per_topic=8).drop(columns="intent")
TITLE = "<img src=x onerror=document.title='run'>"
CONFIG = """
logs: logs
items: items.csv
columns: {user_id: who}
data: {query: "SELECT * REPLACE (lower(who) AS who) FROM log"}
training: {max_passes: 1}
gate: {enabled: false}
"""


def wait_for(condition, seconds=240):
    until = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < until
        time.sleep(0.2)
    return found


class Shop:
    def __init__(self, folder):
        self.folder, self.out, self.logs = folder, folder / "out", folder / "logs"
        self.logs.mkdir()
        own = LOG.assign(user_id=LOG.user_id.str.upper()).rename(columns={"user_id": "who"})
        own.to_csv(self.logs / "old.csv", index=False)
        items = LOG[["item_id"]][LOG.item_id != ""].drop_duplicates()
        items.assign(title=TITLE + items.item_id).to_csv(folder / "items.csv", index=False)
        (folder / "intentrec.yaml").write_text(CONFIG)

    def metrics(self):
        path = self.out / "metrics.json"
        return json.loads(path.read_text()) if path.exists() else {}

    def served(self):
        return pd.read_parquet(self.logs / "intentrec-served")

    def start_server(self, token=""):
        arguments = [COMMAND, "serve", self.out, "--log", self.logs, "--port", "0", "--page"]
        environment = os.environ | {"INTENTREC_TOKEN": token}
        self.server = subprocess.Popen(
            arguments, stdout=subprocess.PIPE, text=True, env=environment
        )
        self.address = self.server.stdout.readline().split()[-1]
        self.http = httpx.Client(base_url=self.address, timeout=60, trust_env=False)

    def post(self, path, **body):
        return self.http.post(path, json=body).raise_for_status().json()

    def history(self, user):
        return [item for _, item, _ in self.post("/preview", user_id=user)["history"]]

    @contextmanager
    def rounds(self):
        arguments = [
            COMMAND,
            "run",
            self.folder / "intentrec.yaml",
            "--out",
            self.out,
            "--every",
            "1",
        ]
        with subprocess.Popen(arguments, stderr=(self.folder / "told").open("w")) as process:
            try:
                yield
            finally:
                process.terminate()
        assert process.returncode == 0

    @contextmanager
    def traffic(self):
        """Yields the ids of the models that answer. Any failed request fails the test."""
        models, is_over = set(), threading.Event()

        def ask():
            while not is_over.wait(0.05):
                models.add(self.post("/recommend", user_id="user-1", log=False)["model_id"])

        with ThreadPoolExecutor(1) as pool:
            asking = pool.submit(ask)
            try:
                yield models
            finally:
                is_over.set()
        asking.result()


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    shop = Shop(tmp_path_factory.mktemp("shop"))
    (shop.logs / "bad.csv").write_bytes(b"\xff\xfe")
    with shop.rounds():  # It outlives a bad file, and says so.
        wait_for(lambda: "bad.csv is not UTF-8" in (shop.folder / "told").read_text())
        (shop.logs / "bad.csv").unlink()
        wait_for(lambda: shop.metrics().get("seconds"))
    shop.start_server()
    yield shop
    shop.server.kill()


def test_it_refuses_to_start_where_it_would_be_unsafe_or_unread(shop, capfd, tmp_path):
    assert main(["serve", str(shop.out), "--log", str(shop.logs), "--host", "0.0.0.0"]) == 2
    assert "INTENTREC_TOKEN" in capfd.readouterr().err
    assert main(["serve", str(shop.out), "--log", str(tmp_path)]) == 2
    assert "would not include" in capfd.readouterr().err


def test_it_answers_from_the_histories_and_logs_only_what_it_is_to(shop):
    own = LOG[LOG.user_id == "user-1"].item_id.tolist()
    assert shop.history("user-1")[-3:] == own[-3:]
    items = shop.post("/recommend", user_id="user-1", k=4, exclude_seen=True)["items"]
    assert not {item["item_id"] for item in items} & set(own)
    assert [item["propensity"] > 0 for item in items] == [False, False, False, True]
    shop.post("/recommend", user_id="user-2", log=False)
    ranked = shop.post("/rank", anonymous_id=7, candidate_ids=["toys-1", "new", "toys-2"])["items"]
    assert [item["score"] for item in ranked] == sorted(
        (item["score"] for item in ranked), reverse=True
    )
    assert len(ranked) == 3 == len(shop.post("/similar", item_id="toys-1", k=3)["items"])
    served = wait_for(lambda: list(shop.logs.glob("intentrec-served/*.parquet"))) and shop.served()
    assert served.item_id.tolist() == [item["item_id"] for item in items]
    assert (served.position.tolist(), set(served.event_type)) == ([0, 1, 2, 3], {"impression"})
    assert 'path="/rank",status="200"' in shop.http.get("/metrics").text


@pytest.mark.parametrize(
    ("path", "sent", "status", "named"),
    [
        (
            "/events",
            {"json": {"events": [{"user_id": 1, "item_id": 1, "event_type": "buy"}]}},
            422,
            "events.0.event_type",
        ),
        ("/events", {"json": {"events": [{"item_id": 1}]}}, 422, "user_id"),
        (
            "/events",
            {"json": {"events": [{"user_id": 1, "timestamp": "2150-01-01"}]}},
            422,
            "timestamp",
        ),
        ("/recommend", {"json": {"user_id": 1, "k": 10**6}}, 422, "k"),
        ("/recommend", {"json": {"user_id": 1, "context": {"moon": "full"}}}, 422, "moon"),
        ("/recommend", {"json": {"user_id": "u" * 2**21}}, 413, "body"),
        ("/recommend", {"content": '{"user_id": 1}'}, 415, "Content-Type"),
        ("/recommend", {"json": {"user_id": 1}, "headers": {"Host": "example.com"}}, 403, "Host"),
        (
            "/recommend",
            {"json": {"user_id": 1}, "headers": {"Origin": "https://example.com"}},
            403,
            "Origin",
        ),
    ],
)
def test_a_bad_request_names_its_field(shop, path, sent, status, named):
    reply = shop.http.post(path, **sent)
    assert (reply.status_code, named in reply.json()["detail"]) == (status, True)


@pytest.mark.skipif(not shutil.which("chromium"), reason="it needs Chromium on the PATH")
def test_the_page_in_a_browser(shop):
    before, asked = len(shop.served()), []
    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.on("request", lambda request: asked.append(request.url))
        page.goto(shop.address)
        expect(page.locator("#user")).not_to_have_value("", timeout=30_000)
        page.fill("#user", "user-1")
        expect(page.locator("#history li").first).to_contain_text(shop.history("user-1")[-1])
        items = page.locator("#items button")
        expect(items).to_have_count(10)
        for act in (items.last.click, lambda: page.fill("#diversity", "1")):
            listed = page.locator("#items").inner_text()
            act()
            expect(page.locator("#items")).not_to_have_text(listed, use_inner_text=True)
        expect(items.first).to_contain_text(TITLE)
        assert (page.title(), page.locator("img").count()) == ("intentrec", 0)
        page.goto(f"{shop.address}/docs")
        expect(page.locator("body")).to_contain_text("boost_factors")
    assert all(url.startswith(shop.address) for url in asked)
    time.sleep(3)  # Longer than the server keeps an event from the log.
    assert len(shop.served()) == before


def test_schemathesis_finds_no_server_error(shop, tmp_path):
    command = [
        Path(sys.executable).with_name("schemathesis"),
        "run",
        f"{shop.address}/openapi.json",
    ]
    options = [
        "--checks=not_a_server_error",
        "--seed=0",
        "--max-examples=25",
        "--phases=fuzzing,coverage",
    ]
    done = subprocess.run([*command, *options], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:]


def test_an_acknowledged_event_survives_a_kill_and_a_token_guards_all_but_health(shop):
    events = [{"anonymous_id": "g", "item_id": f"toys-{n}", "event_type": "CLICK"} for n in (1, 2)]
    shop.post("/events", events=events)
    shop.server.send_signal(signal.SIGKILL)
    shop.server.wait()
    shop.start_server(token="secret")
    assert (shop.http.get("/health").status_code, shop.http.get("/docs").status_code) == (200, 401)
    shop.http.headers["Authorization"] = "Bearer secret"
    assert "/recommend" in shop.http.get("/docs").text
    assert shop.history("anonymous:g") == ["toys-1", "toys-2"]


def test_a_round_reads_what_it_logged_and_no_request_fails_across_versions(shop):
    lines = (shop.logs / "old.csv").read_text().splitlines(keepends=True)
    (shop.logs / "old.csv").write_text("".join(line for line in lines if "USER-3," not in line))
    assert shop.history("user-3")
    with shop.traffic() as models:
        with shop.rounds():
            wait_for(lambda: shop.metrics()["round"] == 2 and shop.metrics()["seconds"])
        wait_for(lambda: len(models) == 2)
        assert main(["rollback", str(shop.out)]) == 0
        wait_for(lambda: shop.http.get("/health").json() == {"version": 3})
    data = shop.metrics()["data"]
    assert data["rows_read"] == (LOG.user_id != "user-3").sum() + len(shop.served())
    assert data["rows_rejected"] == data["rows_without_id"] == 0
    wait_for(lambda: not shop.history("user-3"))  # An erasure reaches the store.
    assert shop.history("anonymous:g") == ["toys-1", "toys-2"]


def test_on_sigterm_it_writes_out_all_that_it_holds(shop):
    shop.post("/events", events=[{"user_id": "last", "event_type": "search", "device": "watch"}])
    shop.server.terminate()
    assert shop.server.wait() == 0
    assert shop.served().query("user_id == 'last'").device.tolist() == ["watch"]
    assert not (shop.out / "_intentrec/histories").exists()


def test_it_forwards_in_tf_servings_row_format(shop):
    loaded = tf.saved_model.load(str(shop.out / "serving/1"))

    class Predict(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            function, rows = loaded.signatures[body["signature_name"]], body["instances"]
            specs = function.structured_input_signature[1]
            assert (self.path, set(rows[0])) == ("/v1/models/m:predict", set(specs))
            found = function(
                **{k: tf.constant([r[k] for r in rows], s.dtype) for k, s in specs.items()}
            )
            rows = [
                {name: values.numpy()[n] for name, values in found.items()}
                for n in range(len(rows))
            ]
            self.send_response(200)
            self.end_headers()
            text = json.dumps(
                {"predictions": rows},
                default=lambda v: v.decode() if isinstance(v, bytes) else v.tolist(),
            )
            self.wfile.write(text.encode())

    rows = [
        {"item_id": "toys-1", "k": 3, "exclude_ids": own, "categories": []}
        for own in ([], ["toys-2"])
    ]
    with HTTPServer(("127.0.0.1", 0), Predict) as stand_in:
        threading.Thread(target=stand_in.handle_request).start()
        folder, url = (
            OutputFolder(str(shop.out)),
            f"http://127.0.0.1:{stand_in.server_port}/v1/models/m",
        )
        forwarded = Model(folder, 1, url).answer("similar", rows)
    assert forwarded == Model(folder, 1, None).answer("similar", rows)


def test_the_commands_for_every_placement(shop, tmp_path):
    def table(*arguments):
        assert main([*map(str, arguments), "-o", str(tmp_path / "a.parquet")]) == 0
        return pd.read_parquet(tmp_path / "a.parquet")

    vectors, similar = (
        table("embeddings", shop.out),
        table("recommend", shop.out, "--similar", "-k", 2),
    )
    assert similar.similar_to.tolist() == vectors.item_id.repeat(2).tolist()
    assert (similar.title == TITLE + similar.item_id).all() and (
        similar.item_id != similar.similar_to
    ).all()
    users = table("recommend", shop.out, shop.logs, "--item", "toys-1", "-k", 5)
    assert users["rank"].tolist() == [1, 2, 3, 4, 5] and users.score.is_monotonic_decreasing
    slate = table(
        "recommend", shop.out, shop.logs, "--user", "user-1", "--boost", "toys-8=1e9", "--reasons"
    )
    assert slate[["item_id", "reason"]].iloc[0].tolist() == ["toys-8", "promoted"]


@pytest.mark.parametrize("step", ["before", "after"])
def test_a_kill_while_flushing_loses_and_doubles_nothing(tmp_path, monkeypatch, step):
    def outbox():
        return Outbox(str(tmp_path / "outbox"), str(tmp_path / "served"), [])

    def dying(path, content, write=files.replace_bytes):
        if step == "after":
            write(path, content)
        raise KeyboardInterrupt

    first = outbox()
    first.add([{"user_id": "a"}])
    first.flush()
    first.add([{"user_id": "b"}])
    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(files, "replace_bytes", dying)
        first.flush()
    (second := outbox()).add([{"user_id": "c"}])
    second.flush()
    assert sorted(pd.read_parquet(tmp_path / "served").user_id) == ["a", "b", "c"]
