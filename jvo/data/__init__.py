"""Deterministic input for the trainer, on tf.data. TensorFlow is imported when a dataset is first built."""

from jvo.lazy import lazy_exports

__all__ = ["Cursor", "batches", "shuffled_stream"]
__getattr__ = lazy_exports(
    __name__, {"cursor": ["Cursor"], "pipeline": ["batches"], "stream": ["shuffled_stream"]}
)
