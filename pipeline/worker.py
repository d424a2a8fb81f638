"""`intentrec worker`: one of `training.workers`. It takes its part in each round's training."""

import subprocess
import sys
import time
from contextlib import suppress
from typing import NoReturn

from intentrec.components import files
from intentrec.components.output.folder import OutputFolder
from intentrec.components.training_orders import POLL_SECONDS, Board, Order


def serve_orders(folder: OutputFolder, index: int) -> NoReturn:
    board, done = Board(folder), ""
    while True:
        order = board.order()
        if order and order.id != done and index < len(order.config.training.workers):
            done = order.id
            with board.lease(order, index).kept():
                status = _carry_out(board, order, index)
                if status is not None:
                    failure = f"exit status {status}. See its log." if status else ""
                    files.replace_text(order.report_path(index), failure)
        time.sleep(POLL_SECONDS)


def _carry_out(board: Board, order: Order, index: int) -> int | None:
    """The exit status, or None if the Trainer has stopped waiting."""
    command = [sys.executable, "-m", "intentrec.components.training_team", str(index)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, text=True) as process:
        assert process.stdin
        try:
            with process.stdin:
                process.stdin.write(order.model_dump_json())
            while board.is_open(order):
                with suppress(subprocess.TimeoutExpired):
                    return process.wait(POLL_SECONDS)
            return None
        finally:
            process.kill()
