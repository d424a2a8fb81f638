"""The SavedModel: raw history in, ranked item ids out, in stock TensorFlow ops."""
