"""Which items may be returned. The list of unavailable items is read when an export is loaded.

The list is an asset and not a weight, so that replacing one small file takes an item down.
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
    """Keeps `is_live`, the mask of items that are offered and have not been taken down.

    Args:
      names: string [I], the id of each item index.
      is_offered: bool [I], which items may be returned before any is taken down.
      unavailable: the ids of the items to take down.
    """

    def __init__(self, names: tf.Variable, is_offered: np.ndarray, unavailable: Sequence[str]):
        super().__init__([""], [1])
        self._folder = tempfile.TemporaryDirectory()
        path = os.path.join(self._folder.name, os.path.basename(UNAVAILABLE_FILE))
        with open(path, "w", encoding="ascii") as file:
            file.write(unavailable_as_text(unavailable))
        self._asset = self._track_trackable(tf.saved_model.Asset(path), "asset")
        self._names, self._is_offered = names, stored(is_offered)
        self.is_live = stored(is_offered)
        # The number of offered items divided by the number of live ones.
        self.dilution = stored(np.ones(1, np.float32))
        self.weights = [self._is_offered, self.is_live, self.dilution]
        self.table = tf.lookup.StaticHashTable(self, 0)

    def initialize(self, table: Any) -> tf.Operation:
        """Fills `table` from the asset and updates `is_live`.

        Every SavedModel loader runs this after it has restored the weights.
        """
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
        """Returns which of `ids` are not taken down. They need not be in the catalogue."""
        return self.table.lookup(ids) == 0
