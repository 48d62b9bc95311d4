"""Python values as the library takes them: strings, labels and matrices of embeddings."""

import os
from collections.abc import Iterable
from ctypes import Array, c_char_p
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats: TypeAlias = NDArray[np.float32]
FilePath: TypeAlias = str | os.PathLike[str]
Label: TypeAlias = str | int
Labels: TypeAlias = Iterable[Any]


def c_string(text: str) -> bytes:
    if "\0" in text:
        raise ValueError(f"{text!r} contains a NUL character: remove it")
    return text.encode(errors="surrogateescape")


def c_path(path: FilePath) -> bytes:
    encoded = os.fsencode(path)
    if b"\0" in encoded:
        raise ValueError(f"the path {path!r} contains a NUL character")
    return encoded


def from_c(text: bytes | None) -> str | None:
    return None if text is None else text.decode(errors="surrogateescape")


def label_text(label: Any) -> str:
    """The library's labels are text; 3, 3.0 and "3" name the same class."""
    if isinstance(label, bytes):
        return label.decode()
    if isinstance(label, float | np.floating) and float(label).is_integer():
        return str(int(label))
    if isinstance(label, str | int | np.integer | np.bool_):
        return str(label)
    raise ValueError(f"Unknown label type: {label!r} is neither text nor a whole number")


def c_labels(labels: Labels | None, count: int, name: str) -> list[bytes | None]:
    """One C string or None for each of `count` items. A single label serves them all."""
    if labels is None:
        return [None] * count
    if hasattr(labels, "tolist"):  # an array, a series or a tensor
        labels = labels.tolist()
    if isinstance(labels, str | bytes) or not isinstance(labels, Iterable):
        return [c_string(label_text(labels))] * count
    texts = [None if label is None else c_string(label_text(label)) for label in labels]
    if len(texts) != count:
        raise ValueError(f"there are {len(texts)} {name} for {count} items: give one for each")
    return texts


def c_label_array(labels: Labels | None, count: int, name: str) -> "Array[c_char_p] | None":
    return None if labels is None else (c_char_p * count)(*c_labels(labels, count, name))


def checked_index(index: int, count: int, name: str) -> int:
    """An index that may count from the end, as one that counts from the start."""
    if not -count <= index < count:
        raise IndexError(f"there is no {name} {index} among {count}")
    return int(index) % count


def is_embeddings(data: Any) -> bool:
    """Tells a matrix of embeddings, or a failed attempt at one, from images."""
    if hasattr(data, "toarray"):
        return True
    if isinstance(data, list | tuple):
        first: Any = data[0] if data else None
        return isinstance(first, int | float | list | tuple) or (
            hasattr(first, "__array__") and np.ndim(first) == 1
        )
    if not hasattr(data, "__array__"):
        return False
    array = np.asarray(data)
    if array.ndim == 1 and array.dtype.kind in "OSU":
        return is_embeddings(array[:1].tolist())
    return array.ndim <= 2


def as_embeddings(data: ArrayLike) -> Floats:
    """A row-major float32 matrix: `data` itself if it is one already."""
    if hasattr(data, "toarray"):
        raise TypeError("sparse embeddings are not supported: pass data.toarray()")
    array = np.asarray(data)
    if array.dtype == object and array.ndim == 1:
        array = np.asarray(array.tolist())
    if array.dtype.kind == "c":
        raise ValueError("Complex data not supported: embeddings are real numbers")
    if array.ndim != 2:
        raise ValueError(
            f"embeddings are a matrix with a row for each item, not an array of shape "
            f"{array.shape}. Reshape your data: a single embedding is data.reshape(1, -1)"
        )
    if not array.shape[1]:
        raise ValueError(f"0 feature(s) (shape={array.shape}) while a minimum of 1 is required.")
    return np.require(array, np.float32, ["C_CONTIGUOUS", "ALIGNED"])
