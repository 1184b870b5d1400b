"""The value of a cell, as a polynomial.

Its variable is the *place* of an age: the distance from the middle of the cell's panel. Without
age it is a constant. Kernels take a row of coefficients for each cell, and `terms`: a tuple with
an item for each coefficient, so that their number is known to the compiler.
"""

import numpy as np

from netchoice._kernel import inline_kernel, kernel, vector_kernel
from netchoice._types import Array


@inline_kernel
def horner(value: Array, c: int, x: float, p: int) -> float:
    """The sum of ``value[c, q] * x**q`` over q below `p`."""
    total = value[c, p - 1]
    for q in range(p - 2, -1, -1):
        total = total * x + value[c, q]
    return total


@kernel
def stretch_in_place(polynomials: Array, stretch: Array) -> None:
    """Multiply coefficient q of each cell by ``stretch**q``."""
    for c in range(len(polynomials)):
        power = 1.0
        for q in range(polynomials.shape[1]):
            polynomials[c, q] *= power
            power *= stretch[c]


@vector_kernel
def times_matrix(rows: Array, matrix: Array, terms: tuple[int, ...]) -> Array:
    """``rows @ matrix`` for rows as long as `terms`, without waking the threads of BLAS."""
    out = np.empty((len(rows), matrix.shape[1]))
    columns = matrix.T.copy()
    for c in range(len(rows)):
        for r in range(len(columns)):
            total = 0.0
            for q in range(len(terms)):
                total += rows[c, q] * columns[r, q]
            out[c, r] = total
    return out
