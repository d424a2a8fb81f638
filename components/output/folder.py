"""Where everything lies in an output folder, and how to read it."""

import json
from dataclasses import dataclass

from intentrec.components.output.locks import PRIVATE
from intentrec.components.runtime import files
from intentrec.schemas.errors import InputError
from intentrec.schemas.events import RefusedEvents
from intentrec.schemas.folder import FORMAT, FolderRecord, Hold, ModelRecord, VersionRecord
from intentrec.schemas.metrics import Serving
from intentrec.schemas.signatures import UNAVAILABLE_FILE

MODEL_ID = "[0-9a-f]{32}"
ASSETS, GRAPH, REPORT = "assets.extra", "saved_model.pb", "report.html"
# A published model's training state holds these, beside its ModelRecord.
STATE = CHECKPOINT, LEDGER, STATISTICS = "checkpoint.npz", "ledger", "statistics"


@dataclass(frozen=True)
class OutputFolder:
    """The output folder at `path`, which is a local path or a bucket's URL."""

    path: str

    @property
    def serving(self) -> str:
        return files.join(self.path, "serving")

    @property
    def metrics(self) -> str:
        return files.join(self.path, "metrics.json")

    @property
    def report(self) -> str:
        return files.join(self.path, REPORT)

    @property
    def comparison(self) -> str:
        return files.join(self.path, "comparison.json")

    @property
    def cache(self) -> str:
        return self.private("parsed")

    @property
    def histories(self) -> str:
        """Where a running server keeps its copy of the log."""
        return self.private("histories")

    @property
    def own_paths(self) -> tuple[str, ...]:
        """The paths that we write, which must not be read as logs if they lie among the logs."""
        folders = files.join(self.serving, ""), self.private("")
        return *folders, self.metrics, self.report, self.comparison, self._record

    @property
    def _record(self) -> str:
        return files.join(self.path, "folder.json")

    def private(self, *names: str) -> str:
        return files.join(self.path, PRIVATE, *names)

    def version_path(self, version: int) -> str:
        return files.join(self.serving, str(version))

    def state_path(self, model_id: str) -> str:
        return self.private("models", model_id)

    def refused_path(self, model_id: str) -> str:
        return self.private("refused", model_id)

    def read_record(self) -> FolderRecord | None:
        if not files.exists(self._record):
            return None
        stored = json.loads(files.read_bytes(self._record))
        if stored["format"] > FORMAT:
            raise InputError(f"a later release of intentrec wrote {self.path}. Upgrade to use it.")
        return FolderRecord.model_validate(stored)

    def require_rounds(self) -> None:
        if not self.read_record() and not files.list_files(self.private("history")):
            raise InputError(f"{self.path} is not an output folder in which a round has finished")

    def write_record(self, record: FolderRecord) -> None:
        files.replace_text(self._record, record.model_dump_json() + "\n")

    def versions(self) -> list[int]:
        """Lists the finished versions in ascending order. TF Serving loads the last."""
        return [v for v in files.numbered_children(self.serving) if not self.is_unfinished(v)]

    def is_unfinished(self, version: int) -> bool:
        """Whether `version` is ours but has no graph, as a killed round can leave it."""
        has_graph = files.exists(files.join(self.version_path(version), GRAPH))
        record = None if has_graph else self.version_record(version)
        return record is not None and record.version == version

    def version_record(self, version: int) -> VersionRecord | None:
        """Returns the record of `version`, or None if someone else put that version there."""
        return files.find_record(files.join(self.version_path(version), ASSETS), VersionRecord)

    def version_records(self) -> dict[int, VersionRecord]:
        """The record of each version that has one, in order."""
        return {v: record for v in self.versions() if (record := self.version_record(v))}

    def model_of(self, version: int) -> ModelRecord | None:
        record = self.version_record(version)
        return files.find_record(self.state_path(record.model_id), ModelRecord) if record else None

    @property
    def unavailable_path(self) -> str:
        return self.private("unavailable")

    def unavailable(self) -> str:
        """Returns the unavailable items, as the text of each new version's UNAVAILABLE_FILE."""
        return files.find_text(self.unavailable_path) or ""

    def unavailable_in(self, version: int) -> str:
        return files.find_text(files.join(self.version_path(version), UNAVAILABLE_FILE)) or ""

    def describe_version(self, version: int) -> Serving:
        if model := self.model_of(version):
            return Serving(
                version=version,
                model_id=model.model_id,
                newest_event=model.newest_event,
                unavailable_items=self.unavailable_in(version).count("\n"),
            )
        return Serving(version=version)

    def now_serving(self) -> Serving:
        versions = self.versions()
        return self.describe_version(versions[-1]) if versions else Serving()

    def hold(self) -> Hold | None:
        return files.find_record(self.private(), Hold)

    def refused(self) -> list[RefusedEvents]:
        names = files.children(self.private("refused"), MODEL_ID)
        records = (files.find_record(self.refused_path(name), RefusedEvents) for name in names)
        return sorted(filter(None, records), key=lambda record: record.first)
