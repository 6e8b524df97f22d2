"""The nearest matrix with orthonormal rows or columns, roughly, from products alone."""

from nervpy import cumat
from nervpy.cumat import Matrix, Value, Workspace
from nervpy.cumat.matrix import norm

# Each round maps every singular value s to a s + b s**3 + c s**5. Five bring all that matter to between 0.7 and 1.2.
# The coefficients are those of Keller Jordan and others' Muon.
ROUNDS, A, B, C = 5, 3.4445, -4.7750, 2.0315
TINY = 1e-20


def orthogonalized(x: Matrix, work: Workspace) -> Matrix:
    """By Newton-Schulz iteration. `x` is overwritten, and the result is a matrix of `work`."""
    side, is_wide = min(x.shape), len(x) <= x.shape[1]
    squares, length = work.matrix("squares", len(x), 1), work.matrix("norm", 1, 1)
    gram, factor, spare = work.matrix("gram", side, side), work.matrix("factor", side, side), work.matrix("x", *x.shape)
    norm(length, x, squares)
    _divided(x, length, out=x)
    for _ in range(ROUNDS):
        cumat.mul(gram, *((x, x.T) if is_wide else (x.T, x)))
        cumat.mul(factor, gram, gram)
        cumat.add(factor, [gram, factor], [B, C])
        cumat.mul(spare, *((factor, x) if is_wide else (x, factor)))
        cumat.add(x, [x, spare], [A, 1])
    return x


@cumat.rowwise
def _divided(x: Value, length: Value) -> Value:
    return x / (length + TINY)
