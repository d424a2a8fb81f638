"""What the server holds: the model that serves, the histories, and events not yet in the log."""

import logging
import os
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager

from filelock import Timeout

from intentrec.components.events.event_table import Shard
from intentrec.components.logs.find import SERVED, would_read
from intentrec.components.output.folder import OutputFolder
from intentrec.components.output.locks import server_lock
from intentrec.components.runtime import files
from intentrec.pipeline.recommend import Recommending
from intentrec.pipeline.server.histories import Histories
from intentrec.pipeline.server.models import Model
from intentrec.pipeline.server.outbox import Outbox, Row
from intentrec.schemas.errors import Busy, InputError

_FOLLOW_SECONDS, _FLUSH_SECONDS, _RETRY_SECONDS = 0.5, 2, 10
_READING_SHARE = 0.1  # At most this share of the time goes on reading the log again.

_log = logging.getLogger(__name__)


class Store:
    """Follows an output folder and its log. Use it inside `running`.

    Args:
      folder: the output folder.
      log: the log's folder, in whose subfolder SERVED the events are written.
      forward: as in `Model`.

    Attributes:
      model: the version that serves.
      histories: they may be used only while `lock` is held.
    """

    model: Model
    histories: Histories
    _read_for: str  # The model that served when the log was last read.
    _next_read: float

    def __init__(self, folder: OutputFolder, log: str, forward: str | None = None) -> None:
        self._folder, self._forward, self._served = folder, forward, files.join(log, SERVED)
        if not files.is_local(folder.path) or not os.path.isdir(log):
            raise InputError(f"serve needs DIR and --log to be folders on this machine, not {log}")
        version = folder.now_serving().version
        if not version or not (record := folder.model_of(version)):
            raise InputError(
                f"{folder.path} serves no model of ours. `intentrec run` publishes one."
            )
        if not would_read(record.settings.logs, self._served):
            raise InputError(
                f"rounds read {record.settings.logs}, which would not include {self._served}. "
                "Give the rounds a plain folder as their log, and name it with --log."
            )
        self.lock, self._stop = threading.Lock(), threading.Event()

    @contextmanager
    def running(self) -> Iterator[None]:
        """Loads everything and keeps it current. At the end it writes out all that it holds."""
        try:
            lock = server_lock(self._folder.path).acquire(0)
        except Timeout:
            raise Busy(f"another server is running on {self._folder.path}") from None
        with lock:
            files.remove_tree(self._folder.histories)
            os.makedirs(self._folder.histories)
            self.model = Model(self._folder, self._folder.versions()[-1], self._forward)
            path = self._folder.private("outbox.sqlite")
            self._outbox = Outbox(path, self._served, self.model.card.context)
            self._read_log()
            threads = [threading.Thread(target=job) for job in (self._follow, self._keep_log)]
            try:
                for thread in threads:
                    thread.start()
                yield
            finally:
                self._stop.set()
                for thread in threads:
                    thread.join()
                self._outbox.flush()
                files.remove_tree(self._folder.histories)

    def record(self, rows: list[Row]) -> None:
        """Returns once `rows` are safely stored, and in their users' histories."""
        if rows:
            with self.lock:
                self._outbox.add(rows)
                self.histories.add(rows)

    def _follow(self) -> None:
        pause = _FOLLOW_SECONDS
        while not self._stop.wait(pause):
            try:
                if (version := self._folder.versions()[-1]) != self.model.version:
                    self.model = Model(self._folder, version, self._forward)
                    _log.info("Version %d serves.", version)
                pause = _FOLLOW_SECONDS
            except Exception as error:  # The version that is loaded goes on serving.
                pause = _RETRY_SECONDS
                _log.error("The newest version cannot be loaded: %s", error)

    def _keep_log(self) -> None:
        """Flushes, and reads the log again after each new model, which carries out erasures."""
        while not self._stop.wait(_FLUSH_SECONDS):
            try:
                self._outbox.flush()
                if (
                    self._read_for != self.model.record.model_id
                    and time.monotonic() > self._next_read
                ):
                    self._read_log()
            except (
                Exception
            ) as error:  # The events stay in the outbox, and the histories as they are.
                self._next_read = time.monotonic() + _RETRY_SECONDS
                _log.error("The log cannot be written or read: %s", error)

    def _read_log(self) -> None:
        """Nothing is flushed meanwhile, so each event is in either the log or the outbox."""
        started, model, work = time.monotonic(), self.model, self._folder.histories
        self._outbox.flush()
        events, summary = Recommending(self._folder.path, model.record.settings.logs).ingest(work)
        shards = (Shard.read(events, number) for number in range(summary.shards))
        path = os.path.join(work, f"{uuid.uuid4().hex}.sqlite")
        histories = Histories(path, model.card.history_events, shards)
        files.remove_tree(events)
        with self.lock:
            histories.add(self._outbox.waiting()[0])
            earlier, self.histories = getattr(self, "histories", None), histories
        if earlier:
            earlier.remove()
        self._read_for = model.record.model_id
        self._next_read = started + (time.monotonic() - started) / _READING_SHARE
