"""What every request passes first: who may ask, how large a body may be, and the metrics."""

import hmac
import ipaddress
import time
from urllib.parse import urlsplit

from prometheus_client import CollectorRegistry, Histogram
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from intentrec.pipeline.server.bodies import MAX_BODY_BYTES, Refusal

_MEASURED = ("/events", "/recommend", "/rank", "/similar")


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class Guard:
    """ASGI middleware.

    Args:
      app: the application behind it.
      token: the bearer token that requests need. With none, it refuses what a web page of another
        site could make a browser send.
      registry: where to keep the metrics.
    """

    def __init__(self, app: ASGIApp, token: str | None, registry: CollectorRegistry) -> None:
        self._app, self._token = app, token
        self._seconds = Histogram(
            "intentrec_request_seconds", "Time to answer", ["path", "status"], registry=registry
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, status = time.perf_counter(), 500

        async def noting(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            self._check(scope, Headers(scope=scope))
            bodies = [await _whole_body(receive)]

            async def replay() -> Message:
                return bodies.pop() if bodies else await receive()

            await self._app(scope, replay, noting)
        except Refusal as refusal:
            headers = {"WWW-Authenticate": "Bearer"} if refusal.status == 401 else None
            await JSONResponse({"detail": str(refusal)}, refusal.status, headers)(
                scope, receive, noting
            )
        finally:
            path = scope["path"] if scope["path"] in _MEASURED else "other"
            self._seconds.labels(path, status).observe(time.perf_counter() - started)

    def _check(self, scope: Scope, headers: Headers) -> None:
        if self._token:
            kind, _, given = headers.get("authorization", "").partition(" ")
            is_right = hmac.compare_digest(given.encode("latin-1"), self._token.encode())
            if scope["path"] != "/health" and not (kind.lower() == "bearer" and is_right):
                raise Refusal("Authorization", "it must be Bearer and the token", 401)
        else:
            host = headers.get("host", "")
            if not is_loopback(_name_of(host)):
                raise Refusal("Host", "with no token, it must name this machine's loopback", 403)
            if headers.get("origin", f"http://{host}") != f"http://{host}":
                raise Refusal("Origin", "with no token, no other site may call", 403)
        kind = headers.get("content-type", "").partition(";")[0].strip().lower()
        if scope["method"] == "POST" and kind != "application/json":
            raise Refusal("Content-Type", "it must be application/json", 415)


def _name_of(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


async def _whole_body(receive: Receive) -> Message:
    body = b""
    while True:
        message = await receive()
        if len(body := body + message.get("body", b"")) > MAX_BODY_BYTES:
            raise Refusal("body", f"it must be {MAX_BODY_BYTES:,} bytes at most", 413)
        if not message.get("more_body"):
            return {**message, "body": body}
