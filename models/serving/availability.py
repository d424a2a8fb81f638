"""Which items may be returned. The list of those that may not is read when an export is loaded.

It is an asset and not a weight, so that replacing one small file takes an item down.
"""

import os
import tempfile
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from intentrec.models.ops.arrays import stored
from intentrec.schemas.signatures import UNAVAILABLE_FILE, unavailable_as_text


class Availability(tf.lookup.KeyValueTensorInitializer):
    """`is_offered` is bool for each of `names`, before any is taken down."""

    def __init__(self, names: tf.Variable, is_offered: np.ndarray, unavailable: Sequence[str]):
        super().__init__([""], [1])
        self._folder = tempfile.TemporaryDirectory()
        path = os.path.join(self._folder.name, os.path.basename(UNAVAILABLE_FILE))
        with open(path, "w", encoding="ascii") as file:
            file.write(unavailable_as_text(unavailable))
        self._asset = self._track_trackable(tf.saved_model.Asset(path), "asset")
        self._names, self._is_offered = names, stored(is_offered)
        self.is_live = stored(is_offered)
        self.dilution = stored(np.ones(1, np.float32))  # Items offered for each that is live.
        self.weights = [self._is_offered, self.is_live, self.dilution]
        self.table = tf.lookup.StaticHashTable(self, 0)

    def initialize(self, table: Any) -> tf.Operation:
        """Every loader runs this after it has restored the weights."""
        lines = tf.strings.split(tf.io.read_file(self._asset.asset_path))
        ids = tf.concat([[""], tf.io.decode_base64(lines)], 0)  # A table cannot be empty.
        filled = tf.raw_ops.LookupTableImportV2(
            table_handle=table.resource_handle, keys=ids, values=tf.ones_like(ids, tf.int32)
        )
        with tf.control_dependencies([filled] if filled else []):
            is_live = self._is_offered & (table.lookup(tf.convert_to_tensor(self._names)) == 0)
        offered, live = (
            tf.maximum(tf.math.count_nonzero(flags, dtype=tf.float32), 1)
            for flags in (self._is_offered, is_live)
        )
        return tf.group(self.is_live.assign(is_live), self.dilution.assign([offered / live]))

    def allows(self, ids: tf.Tensor) -> tf.Tensor:
        """Also of ids that the catalogue lacks."""
        return self.table.lookup(ids) == 0
