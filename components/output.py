"""The output folder. Nothing here imports TFX or TensorFlow."""

import uuid
from dataclasses import dataclass

from intentrec.components import files
from intentrec.schemas.folder import FolderRecord
from intentrec.schemas.metrics import Metrics


@dataclass(frozen=True)
class OutputFolder:
    path: str

    @property
    def serving(self) -> str:
        return files.join(self.path, "serving")

    @property
    def rounds(self) -> str:
        return files.join(self.path, "rounds")

    @property
    def metrics(self) -> str:
        return files.join(self.path, "metrics.json")

    @property
    def own_paths(self) -> tuple[str, ...]:
        """What is no log, should the output folder lie inside the log's."""
        return files.join(self.serving, ""), files.join(self.rounds, ""), self.metrics, self._record

    @property
    def _record(self) -> str:
        return files.join(self.path, "folder.json")

    def version_path(self, version: int) -> str:
        return files.join(self.serving, str(version))

    def serving_version(self) -> int | None:
        """The highest version, which is the one that TF Serving loads."""
        return max(files.numbered_children(self.serving), default=None)

    def publish(self, export: str) -> int:
        """Copies aside, then renames: TF Serving loads a version as soon as it appears."""
        staged = files.join(self.rounds, f"staged-{uuid.uuid4().hex}")
        files.copy_tree(export, staged)
        version = (self.serving_version() or 0) + 1
        files.rename(staged, self.version_path(version))
        return version

    def read_record(self) -> FolderRecord | None:
        if not files.exists(self._record):
            return None
        return FolderRecord.model_validate_json(files.read_bytes(self._record))

    def write_record(self, record: FolderRecord) -> None:
        files.replace_text(self._record, record.model_dump_json() + "\n")

    def read_metrics(self) -> Metrics:
        return Metrics.model_validate_json(files.read_bytes(self.metrics))

    def write_metrics(self, metrics: Metrics) -> None:
        files.replace_text(self.metrics, metrics.model_dump_json(indent=2) + "\n")
