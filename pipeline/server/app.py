"""The HTTP routes."""

import secrets
from importlib.metadata import version
from typing import Any

import jinja2
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse, Response
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Gauge, generate_latest

from intentrec.pipeline.server import bodies
from intentrec.pipeline.server.guard import Guard
from intentrec.pipeline.server.service import Service
from intentrec.pipeline.server.store import Store

_TEMPLATES = jinja2.Environment(loader=jinja2.PackageLoader(__package__, ""), autoescape=True)


def _html(name: str, **values: Any) -> HTMLResponse:
    """The policy lets a page run its own script and call this server, and nothing else."""
    nonce = secrets.token_urlsafe()
    own = f"script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; connect-src 'self'"
    policy = {"Content-Security-Policy": f"default-src 'none'; frame-ancestors 'none'; {own}"}
    return HTMLResponse(_TEMPLATES.get_template(name).render(nonce=nonce, **values), headers=policy)


def make_app(store: Store, token: str | None, has_page: bool) -> FastAPI:
    """Returns the application.

    Args:
      store: it must be running while the application is.
      token: the bearer token that requests need, if any.
      has_page: whether to serve the page that shows real users.
    """
    # FastAPI's own pages load their scripts from another host.
    app = FastAPI(title="intentrec", version=version("intentrec"), docs_url=None, redoc_url=None)
    service, registry = Service(store), CollectorRegistry()
    app.add_middleware(Guard, token=token, registry=registry)
    for name, about, read in (
        ("version", "The version that serves", lambda: store.model.version),
        (
            "newest_event_seconds",
            "The time of its newest event",
            lambda: store.model.record.newest_event.timestamp(),
        ),
    ):
        Gauge(f"intentrec_model_{name}", about, registry=registry).set_function(read)

    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> Response:
        faults = (
            f"{'.'.join(map(str, e['loc'][1:])) or 'body'}: {e['msg']}" for e in error.errors()[:5]
        )
        detail = "; ".join(faults)[:2000].encode(errors="backslashreplace").decode()
        return JSONResponse({"detail": detail}, 422)

    @app.post("/events")
    async def events(body: bodies.Events) -> dict[str, int]:
        """Takes events, all or none. It answers once they are safely stored."""
        await service.events(body)
        return {"stored": len(body.events)}

    @app.post("/recommend", response_model=bodies.Items)
    async def recommend(body: bodies.Recommend) -> Response:
        """Recommends to a user, and logs the items as shown unless `log` is false."""
        return JSONResponse(await service.recommend(body))

    @app.post("/rank", response_model=bodies.Items)
    async def rank(body: bodies.Rank) -> Response:
        """Orders the candidates for a user, best first, without those that are unavailable."""
        return JSONResponse(await service.rank(body))

    @app.post("/similar", response_model=bodies.Items)
    async def similar(body: bodies.Similar) -> Response:
        """Lists what is chosen with or after an item."""
        return JSONResponse(await service.similar(body))

    @app.get("/health")
    async def health() -> dict[str, int]:
        """Answers 200 once a model does."""
        await service.recommend(bodies.Recommend(user_id="health", k=1, explore=0, log=False))
        return {"version": store.model.version}

    @app.get("/metrics", response_class=Response)
    async def metrics() -> Response:
        """For Prometheus."""
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    @app.get("/docs", include_in_schema=False)
    async def docs() -> Response:
        return _html("docs.html", spec=app.openapi())

    if has_page:

        @app.get("/", include_in_schema=False)
        async def page() -> Response:
            return _html("page.html")

        @app.post("/preview", include_in_schema=False)
        async def preview(body: bodies.Preview) -> Response:
            return JSONResponse(await service.preview(body))

    return app
