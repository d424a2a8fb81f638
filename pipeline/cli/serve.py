"""`intentrec serve`."""

import argparse
import logging
import os
import signal
import socket
import sys

from intentrec.components.runtime import files
from intentrec.pipeline.cli.progress import redirected
from intentrec.pipeline.cli.shared import DONE, folder_of
from intentrec.pipeline.server.guard import is_loopback
from intentrec.pipeline.server.store import Store
from intentrec.schemas.errors import InputError

TOKEN = "INTENTREC_TOKEN"


def serve_command(options: argparse.Namespace) -> int:
    import uvicorn

    from intentrec.pipeline.server.app import make_app

    token, host = os.environ.get(TOKEN) or None, options.host
    if not token and not is_loopback(host):
        raise InputError(f"--host {host} can be reached by others, so set {TOKEN} to a secret")
    store = Store(folder_of(options), files.absolute(options.log), options.forward)
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, options.port), family=family, backlog=2048)
    except OSError as error:
        raise InputError(
            f"cannot listen on {host}, port {options.port}: {error.strerror}"
        ) from None
    if not options.forward:
        with open(os.devnull, "w", encoding="utf-8") as nowhere, redirected(nowhere):
            import intentrec.components.serving.exported  # noqa: F401  TensorFlow starts noisily.
    for name in ("intentrec", "uvicorn.error"):
        logging.getLogger(name).addHandler(logging.StreamHandler())
    logging.getLogger("intentrec").setLevel(logging.INFO)
    logging.getLogger("uvicorn.error").setLevel(logging.WARNING)
    # Uvicorn finishes the requests in hand and then raises the signal again, which ends up here.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: sys.exit(DONE))
    with listener, store.running():
        address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        print(f"Version {store.model.version} serves at {address}", flush=True)
        app = make_app(store, token, options.page)
        settings = uvicorn.Config(
            app, log_config=None, access_log=False, ws="none", timeout_graceful_shutdown=10
        )
        uvicorn.Server(settings).run([listener])
    return DONE
