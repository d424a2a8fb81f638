"""Gathers concurrent requests, so that one call of the model or one commit serves many."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

MAX_BATCH = 256


class Batcher:
    """Runs one batch at a time. Whatever arrives meanwhile is the next, so nothing waits idly.

    Args:
      work: takes a list of jobs and returns a result for each. It runs in a thread of its own.
    """

    def __init__(self, work: Callable[[list[Any]], list[Any]]) -> None:
        self._work, self._thread = work, ThreadPoolExecutor(1)
        self._waiting: list[tuple[Any, asyncio.Future[Any]]] = []
        self._runner: asyncio.Task[None] | None = None

    async def __call__(self, job: Any) -> Any:
        self._waiting.append((job, result := asyncio.get_running_loop().create_future()))
        if self._runner is None or self._runner.done():
            self._runner = asyncio.create_task(self._run())
        return await result

    async def _run(self) -> None:
        while self._waiting:
            batch, self._waiting = self._waiting[:MAX_BATCH], self._waiting[MAX_BATCH:]
            work = self._thread.submit(self._work, [job for job, _ in batch])
            await asyncio.wait([done := asyncio.wrap_future(work)])
            for place, (_, result) in enumerate(batch):
                if result.cancelled():
                    continue
                if error := done.exception():
                    result.set_exception(error)
                else:
                    result.set_result(done.result()[place])
