"""Turns an input into a constant."""

from onnxdoc.kit import Adapter, Array, Patch, Value


def pin(value: Value, contents: Array, patch: Patch) -> None:
    name = value.name
    patch.drop_input(value, contents)
    patch.adapt(
        Adapter(
            lambda run_old, feeds: run_old({**feeds, name: contents}),
            lambda samples: [{k: x for k, x in each.items() if k != name} for each in samples],
        )
    )
