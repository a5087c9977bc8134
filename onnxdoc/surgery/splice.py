"""Applies patches to a copy of a model, leaving everything else byte for byte as it was."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import onnx
from onnx import GraphProto, NodeProto

from onnxdoc import protos
from onnxdoc.analysis.index import Index
from onnxdoc.files.model import Model
from onnxdoc.files.order import Wired, sort_and_validate, sorted_nodes, wired
from onnxdoc.graph.index import Graph
from onnxdoc.graph.operators import is_foreign
from onnxdoc.surgery.patch import Edits, Patch


def splice(index: Index, fixes: Sequence[Edits], names: protos.Names) -> Model:
    proto = protos.copy_of(index.model.proto)
    splicer = _Splicer(fixes, names, proto.ir_version)
    no_inputs = {name for edits in fixes for name in edits.dropped_inputs}
    no_outputs = {name for edits in fixes for name in edits.dropped_outputs}
    protos.keep_items(proto.graph.input, lambda value: value.name not in no_inputs)
    protos.keep_items(proto.graph.output, lambda value: value.name not in no_outputs)
    proto.graph.output.extend(value for edits in fixes for value in edits.added_outputs)
    splicer.edit(index.graph, proto.graph)
    for domain in sorted(splicer.domains - {*protos.DEFAULT_DOMAINS, *protos.opsets_of(proto)}):
        proto.opset_import.add(domain=domain, version=1)
    for opset in filter(None, (edits.opset for edits in fixes)):
        if "" not in protos.opsets_of(proto):
            proto.opset_import.add(domain="")
        for entry in proto.opset_import:
            if entry.domain in protos.DEFAULT_DOMAINS:
                entry.domain, entry.version = "", opset
        if opset > 18 and proto.ir_version > 3:  # later opsets bring types of later versions
            proto.ir_version = max(proto.ir_version, 9 if opset < 21 else 10)
    notes = {key: text for edits in fixes for key, text in edits.metadata.items()}
    for note in proto.metadata_props:
        note.value = notes.pop(note.key, note.value)
    for key, text in notes.items():
        proto.metadata_props.add(key=key, value=text)
    protos.rename_values(proto.graph, splicer.renames)
    sort_and_validate(proto.graph)
    calls = index.model.calls.without({call for edits in fixes for call in edits.expanded_calls})
    return replace(index.model.with_proto(proto), calls=calls)


class _Splicer:
    def __init__(self, fixes: Sequence[Edits], names: protos.Names, ir_version: int) -> None:
        self._names = names
        self.domains: set[str] = set()
        """Those of the new nodes."""
        # Before IR 4 an initializer must also be a graph input.
        self._stores_freely = ir_version >= 4
        self.renames = {old: new for edits in fixes for old, new in edits.renames.items()}
        self._discarded = {node for edits in fixes for node in edits.discarded}
        self._patches: dict[Graph, list[Patch]] = defaultdict(list)
        for edits in fixes:
            for scope, patch in edits.scopes.items():
                self._patches[scope].append(patch)
        self._touched = {outer for scope in self._patches for outer in scope.lineage()}

    def edit(self, scope: Graph, graph: GraphProto) -> None:
        for owner in scope.nodes:
            for role, child in owner.subgraphs.items():
                if child in self._touched:
                    self.edit(child, dict(protos.subgraphs(graph.node[owner.position]))[role])
        patches = self._patches.get(scope, [])
        _redeclare(graph, patches)
        merged, heirs = self._merge(scope, graph, patches)
        ordered = sorted_nodes(list(map(wired, merged)))
        nodes = self._sweep(scope, graph, self._resolve_aliases(scope, ordered, patches))
        taken = {node.name for node in nodes} if heirs else set()
        for node in nodes if heirs else ():
            if node.name in heirs and (not heirs[node.name] or heirs[node.name] not in taken):
                node.name = heirs[node.name]
                taken.add(node.name)
        protos.replace_items(graph.node, nodes)

    def _merge(
        self, scope: Graph, graph: GraphProto, patches: list[Patch]
    ) -> tuple[list[NodeProto], dict[str, str]]:
        """Put each patch's nodes where the first node that they replace stood."""
        inserted: dict[int, list[NodeProto]] = defaultdict(list)
        heirs: dict[str, str] = {}
        for patch in patches:
            exported, originals = patch.export()
            heirs |= originals
            self.domains.update(node.domain for node in protos.all_nodes(exported))
            places = [value.producer.position if value.producer else 0 for value in patch.replaced]
            here = inserted[min(places, default=len(scope.nodes))]
            for tensor in exported.initializer:
                if self._stores_freely:
                    graph.initializer.append(tensor)
                else:
                    here.append(onnx.helper.make_node("Constant", [], [tensor.name], value=tensor))
            here += exported.node
            for value in patch.replaced:
                if value.producer:
                    slot = value.producer.outputs.index(value)
                    graph.node[value.producer.position].output[slot] = self._names.fresh(value.name)
        if given := {v.name for patch in patches for v in patch.replaced if not v.producer}:
            _remove_stored(graph, given & protos.stored_names(graph))
        nodes: list[NodeProto] = []
        for position, node in enumerate(graph.node):
            nodes += inserted.get(position, ())
            nodes.append(node)
        return nodes + inserted[len(scope.nodes)], heirs

    def _resolve_aliases(
        self, scope: Graph, nodes: list[Wired], patches: list[Patch]
    ) -> list[Wired]:
        """Bypass the Identity that stands for `replace(old, existing)`, unless the name matters."""
        aliases = {name for patch in patches for name in patch.aliases}
        if not aliases:
            return nodes
        sources: dict[str, str] = {}
        kept = []
        for node in nodes:
            if not sources.keys().isdisjoint(node.reads):
                protos.rename_reads(node.proto, sources)
                node = wired(node.proto)
            name = node.writes[0] if node.writes else ""
            value = scope.values[name] if name in aliases else None
            # A plugin's inputs are what verification compares, by name.
            feeds_plugin = value and any(is_foreign(user.proto) for user in value.consumers)
            if value is None or value.is_output or (feeds_plugin and value.producer):
                kept.append(node)
            else:
                sources[name] = node.reads[0]
        return kept

    def _sweep(self, scope: Graph, graph: GraphProto, nodes: list[Wired]) -> list[NodeProto]:
        """Drop what the patches left unused. What was unused before is not ours to remove."""
        live = {value.name for value in graph.output}
        # A swapped output lives on in its new tensor.
        if scope.owner is None:
            live ^= {name for pair in self.renames.items() if pair[1] in live for name in pair}
        for old in scope.nodes:
            if old.is_unused and old not in self._discarded:
                live.update(filter(None, old.proto.output))
        live.update(v.name for v in scope.values.values() if not v.producer and not v.uses)
        if self._stores_freely:
            live.update(value.name for value in graph.input)
        kept = []
        for node in reversed(nodes):
            if not live.isdisjoint(node.writes) or not any(node.writes):
                kept.append(node)
                live.update(node.reads)
        stored = protos.stored_names(graph)
        _remove_stored(graph, stored - live)
        gone = scope.values.keys() - (stored & live) - {value.name for value in graph.input}
        gone.difference_update(name for node in kept for name in node.writes)
        protos.keep_items(graph.value_info, lambda value: value.name not in gone)
        protos.keep_items(graph.quantization_annotation, lambda note: note.tensor_name not in gone)
        return [node.proto for node in reversed(kept)]


def _remove_stored(graph: GraphProto, names: set[str]) -> None:
    if names:
        protos.keep_items(graph.initializer, lambda tensor: tensor.name not in names)
        protos.keep_items(graph.sparse_initializer, lambda sparse: sparse.values.name not in names)
        protos.keep_items(graph.input, lambda value: value.name not in names)


def _redeclare(graph: GraphProto, patches: list[Patch]) -> None:
    changes = {value.name: new for patch in patches for value, new in patch.declared.items()}
    for info in (*graph.input, *graph.output, *graph.value_info) if changes else ():
        if change := changes.get(info.name):
            if change.elem_type is not None:
                info.type.tensor_type.elem_type = change.elem_type
            if change.shape is not None:
                protos.set_shape(info.type, change.shape)
