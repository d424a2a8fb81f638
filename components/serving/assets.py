"""What goes into an export's assets.extra: what a caller must send, and warm-up requests."""

import tensorflow as tf
from tensorflow_serving.apis import prediction_log_pb2

from intentrec.components.output.folder import ASSETS
from intentrec.components.runtime import files
from intentrec.components.serving.exported import made_up
from intentrec.models.features.behaviour import NEW_AFTER_MS
from intentrec.models.serving.requests import Specs
from intentrec.schemas.catalog import Catalog
from intentrec.schemas.config import Config
from intentrec.schemas.events import MINUTE_MS
from intentrec.schemas.signatures import CARD_FILE, ExportCard

WARM_UP_FILE = "tf_serving_warmup_requests"


def write_assets(
    export: str, signatures: dict[str, Specs], catalog: Catalog, config: Config, model_id: str
) -> None:
    """Writes an export's card, and a warm-up request for each of its signatures.

    Args:
      export: the SavedModel's folder.
      signatures: the input specs of each signature, by its name.
      catalog: gives the event types and context columns that the model knows.
      config: the round's settings.
      model_id: the model's id.
    """
    card = ExportCard(
        model_id=model_id,
        signatures=list(signatures),
        event_types=[name for name in catalog.event_types if name],
        context=list(catalog.contexts),
        history_events=config.behaviour.history,
        reach_back_ms=NEW_AFTER_MS + round(config.behaviour.window_minutes * MINUTE_MS),
        k=config.serving.k,
        keep_point_zero=config.data.keep_point_zero,
    )
    files.write_text(files.join(export, ASSETS, CARD_FILE), card.model_dump_json(indent=2) + "\n")
    with tf.io.TFRecordWriter(files.join(export, ASSETS, WARM_UP_FILE)) as writer:
        for signature, specs in signatures.items():
            log = prediction_log_pb2.PredictionLog()
            request = log.predict_log.request
            request.model_spec.signature_name = signature
            for name, spec in specs.items():
                request.inputs[name].CopyFrom(tf.make_tensor_proto(made_up(spec).numpy()))
            writer.write(log.SerializeToString())
