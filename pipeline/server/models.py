"""The model that answers: a version of the output folder, here or behind TF Serving."""

from typing import Any

import httpx
import pyarrow as pa

from intentrec.components.logs.items import read_titles
from intentrec.components.output.folder import ASSETS, OutputFolder
from intentrec.components.runtime import files
from intentrec.pipeline.client import Instance, rest_request
from intentrec.pipeline.server.bodies import Refusal
from intentrec.schemas.errors import InputError
from intentrec.schemas.signatures import CARD_FILE, ExportCard

_LEAST_WIDTH = 32
_PADDING = {"timestamps": 0, "boost_factors": 1.0}  # Other lists are padded with "".


class Model:
    """One version, ready to answer.

    Args:
      folder: the output folder.
      version: the version's number.
      forward: the URL of TF Serving's model, or None to load the export into this process.
    """

    def __init__(self, folder: OutputFolder, version: int, forward: str | None) -> None:
        path, record = folder.version_path(version), folder.model_of(version)
        if record is None:
            raise InputError(f"version {version} in {folder.path} is no model of ours")
        self.version, self.record, self._forward = version, record, forward
        self.card = ExportCard.model_validate_json(
            files.read_bytes(files.join(path, ASSETS, CARD_FILE))
        )
        titles = read_titles(folder.state_path(record.model_id))
        self.titles = dict(zip(*titles.to_pydict().values(), strict=True)) if titles else {}
        if forward:
            self._http = httpx.Client(timeout=10, trust_env=False)
        else:
            from intentrec.components.serving.exported import Export  # It loads TensorFlow.

            self._export = Export(path)
            self._export.warm_up(("slate", "rank", "similar"))

    def answer(self, signature: str, rows: list[Instance]) -> list[dict[str, Any]]:
        """Returns the outputs of `signature` for each of `rows`, whose lists are of any length."""
        if signature == "slate" and signature not in self.card.signatures:
            # A rollback to a model from before `slate` must not fail the home page.
            unknown = ("diversity", "boost_ids", "boost_factors")
            signature, rows = (
                "recommend",
                [{k: v for k, v in r.items() if k not in unknown} for r in rows],
            )
        if signature not in self.card.signatures:
            raise Refusal(
                "model", f"version {self.version} has no {signature}. The next model will.", 409
            )
        if self._forward:
            return self._forwarded(signature, rows)
        replies: list[dict[str, Any]] = [{}] * len(rows)
        for places, reply in self._export.batches(signature, pa.Table.from_pylist(rows)):
            lists = {name: _as_lists(values) for name, values in reply.items()}
            for number, place in enumerate(places):
                replies[place] = {name: values[number] for name, values in lists.items()}
        return replies

    def _forwarded(self, signature: str, rows: list[Instance]) -> list[dict[str, Any]]:
        padded = [dict(row) for row in rows]
        for name in (name for name, value in rows[0].items() if isinstance(value, list)):
            # TF Serving batches only requests of one width, so there are few to choose from.
            width = max(_LEAST_WIDTH, 1 << (max(len(row[name]) for row in rows) - 1).bit_length())
            if name in ("item_ids", "event_types", "timestamps"):
                width = self.card.history_events
            for row in padded:
                row[name] = [_PADDING.get(name, "")] * (width - len(row[name])) + row[name]
        try:
            reply = self._http.post(
                f"{self._forward}:predict", json=rest_request(padded, signature)
            )
            return reply.raise_for_status().json()["predictions"]
        except httpx.HTTPError as error:
            raise Refusal("model", f"TF Serving did not answer: {error}", 502) from None


def _as_lists(values: Any) -> list[Any]:
    if values.dtype != object:
        return values.tolist()
    if values.ndim == 1:
        return [text.decode() for text in values]
    return [list(map(bytes.decode, row)) for row in values.tolist()]
