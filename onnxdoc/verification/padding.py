"""Recognises a model that returns another's outputs padded, with counts beside them."""

from onnxdoc.analysis.index import Index
from onnxdoc.verification.runtime.adapter import Adapter, Count


def padding_adapters(original: Index, other: Index) -> list[Adapter]:
    """A count NAME_count serves NAME, and the outputs after it up to the next that has its own."""
    before, after = ({value.name: value for value in each.outputs} for each in (original, other))
    added = after.keys() - before.keys()
    if not before.keys() <= after.keys() or not added <= {f"{name}_count" for name in before}:
        return []
    counts: list[Count] = []
    for name, value in before.items():
        sizes = zip(value.shape or (None,) * 8, after[name].declared_shape or (), strict=False)
        axes = [
            (at, new) for at, (old, new) in enumerate(sizes) if isinstance(new, int) and old != new
        ]
        if axes and f"{name}_count" in added:
            counts.append(Count(f"{name}_count", [], axes[0][1]))
        if axes and counts and axes[0][1] == counts[-1].most:
            counts[-1].axes.append((name, axes[0][0]))
    return [Adapter.for_padding(counts)] if added and len(counts) == len(added) else []
