"""Tells a one-hot matrix from an array whose rows are baskets of int items."""

from __future__ import annotations

import numpy as np

from ruletide.model.errors import InputError

_PROBLEM = "expected a list of baskets, not a one-hot matrix. With its columns' names, use "


def refuse_one_hot(baskets: object) -> None:
    """Raise `InputError` for a sparse matrix, or an array whose cells may say yes and no."""
    if hasattr(baskets, "tocsr"):
        advice = "rows = (matrix > 0).tocsr(); ruletide.Baskets(names, rows.indptr, rows.indices)"
        raise InputError(_PROBLEM + advice)
    if not isinstance(baskets, np.ndarray) or baskets.ndim != 2 or not baskets.size:
        return
    kind = baskets.dtype.kind
    if kind in "bf" or (kind in "iuO" and ((baskets == 0) | (baskets == 1)).all()):
        advice = "ruletide.read(pandas.DataFrame(matrix, columns=names), layout='onehot')"
        other = ". If 0 and 1 are the items themselves, pass matrix.tolist()" * (kind in "iu")
        raise InputError(_PROBLEM + advice + other)
