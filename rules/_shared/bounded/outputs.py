"""Returns padded tensors from the model: the rows first, then padding, and a count beside them."""

import numpy as np

from onnxdoc.kit import Adapter, CannotFixError, Count, Value

from .limits import Size
from .rows import Padded, Rows, number
from .scope import Scope


def pad_outputs(scope: Scope) -> list[Count]:
    patch, counts = scope.patch, dict[Size, Count]()
    padded = [value for value in dict.fromkeys(patch.graph.outputs) if scope[value].rows]
    if padded and patch.graph.owner:
        raise CannotFixError(f"'{patch.graph.owner.label}' would have to return a padded tensor")
    layouts: dict[Size, Rows] = {}
    for value in padded:
        x = scope[value]
        for axis, rows in x.rows.items():
            if rows.size not in layouts:
                final = layouts[rows.size] = _final(scope, rows)
                name = patch.add_output(f"{value.name}_count", final.count, np.int64, [1])
                counts[rows.size] = Count(name, [], number(final.slots))
            x = x.laid_out(axis, rows, layouts[rows.size])
            counts[rows.size].axes.append((value.name, axis))
        _swap(scope, value, x)
    found = list(counts.values())
    if found:
        patch.adapt(Adapter.for_padding(found))
    return found


def _final(scope: Scope, rows: Rows) -> Rows:
    slots, most = number(rows.slots), scope.limits.most(rows.size)
    if scope.cap and not rows.is_limited and (slots is None or slots > scope.cap):
        scope.is_capped = True
        return Rows.counted(rows.size, scope.size(scope.cap), rows.count.at_most(scope.cap))
    if most and slots and most < slots:
        return Rows.counted(rows.size, scope.size(most), rows.count)
    return rows.packed


def _swap(scope: Scope, value: Value, x: Padded) -> None:
    is_indices = value.producer is not None and value.producer.op == "NonMaxSuppression"
    declared = value.declared_shape or (None,) * x.data.rank
    dims = [
        number(x.rows[axis].slots) if axis in x.rows else size if isinstance(size, int) else name
        for axis, (size, name) in enumerate(zip(scope.shape(value), declared, strict=True))
    ]
    scope.patch.swap_output(value, x.filled(-1 if is_indices else 0), shape=dims)
