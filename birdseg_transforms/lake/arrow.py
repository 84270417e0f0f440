"""Small operations on Arrow columns that the readers of a lake share."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

if TYPE_CHECKING:
    pass


def indices_in(values: pa.ChunkedArray, known: pa.Array) -> NDArray[np.intp]:
    """The index of each value among the `known` ones, or -1."""
    encoded = values.combine_chunks().dictionary_encode()
    indices = np.array(pc.index_in(encoded.dictionary, known).fill_null(-1), np.intp)
    return np.asarray(indices[encoded.indices.to_numpy()])


def rows_where(rows: pa.Table, wanted: NDArray[np.bool_]) -> pa.Table:
    """`rows.filter`, without the copy that Arrow makes even when every row is wanted."""
    return rows if wanted.all() else rows.filter(wanted)


def lists_contain(lists: pa.ChunkedArray, values: Sequence[str]) -> NDArray[np.bool_]:
    """Whether each list contains each value: (lists, values)."""
    lists = lists.combine_chunks()
    held = np.zeros((len(lists), len(values) + 1), np.bool_)
    columns = pc.index_in(lists.flatten(), pa.array(values, pa.string())).fill_null(-1).to_numpy()
    held[pc.list_parent_indices(lists).to_numpy(), columns] = True
    return held[:, :-1]


def value_counts(values: pa.Array | pa.ChunkedArray) -> Counter[str]:
    return Counter({one["values"]: one["counts"] for one in pc.value_counts(values).to_pylist()})
