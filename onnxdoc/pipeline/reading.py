"""Reads a model, and settles which plugins its target has."""

from dataclasses import replace

from onnxdoc import garbage
from onnxdoc.analysis.index import Index
from onnxdoc.files.atomic import scratch_folder
from onnxdoc.files.reader import ModelSource, read_model
from onnxdoc.graph.operators import is_foreign
from onnxdoc.target.installed import builder_for
from onnxdoc.target.target import Target


def with_libraries(target: Target) -> Target:
    """With the plugins that the user's libraries register."""
    return _asked(target) if target.libraries else target


def open_model(source: ModelSource, target: Target) -> tuple[Index, Target]:
    index = read_index(source, target)
    return index, with_registry(target, index)


def read_index(source: ModelSource, target: Target) -> Index:
    known = {*target.plugins, *target.assumed, *(key.name for key in target.loaded)}
    model = read_model(source, known)
    garbage.allow_for(len(model.proto.graph.node))
    return Index(model)


def with_registry(target: Target, index: Index) -> Target:
    """Only a model with plugins pays for starting TensorRT."""
    has_plugins = any(is_foreign(nodes[0].proto) for nodes in index.by_op.values() if nodes)
    return _asked(target) if has_plugins and not target.libraries else target


def _asked(target: Target) -> Target:
    installed = builder_for(target)
    if installed is None or not (target.libraries or installed.matches(target)):
        return target
    from onnxdoc.builder.registry import registry_of  # so that `check` starts sooner

    with scratch_folder() as folder:
        registry = registry_of(installed, target.libraries, folder)
    if registry is None:
        return target
    stock = registry.stock if installed.matches(target) else None
    return replace(target, registered=stock, loaded=registry.added)
