"""How numeric loops are compiled."""

from collections.abc import Callable
from typing import Any, cast

import numba


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a loop that releases the GIL and is cached on disk."""
    return _compile(function, fastmath=False)


def summing_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `kernel`, but sums and maxima may be reordered so that they vectorize. Inputs must be finite."""
    return _compile(function, fastmath=True)


def _compile[Function: Callable[..., Any]](function: Function, *, fastmath: bool) -> Function:
    options = {"nogil": True, "error_model": "numpy", "fastmath": fastmath}
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # Neither the install folder nor the user's cache folder is writable.
        return cast(Function, numba.njit(**options)(function))
