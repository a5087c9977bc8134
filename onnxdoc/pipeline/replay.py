"""Runs the replay, and follows a misread into the subgraph that holds it."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from onnxdoc.builder.builder import Builder
from onnxdoc.evidence import Rung
from onnxdoc.files.writer import write_model
from onnxdoc.graph.profile import Profile
from onnxdoc.reduction.submodel import CannotCutError, Submodel
from onnxdoc.verification.reference import Reference
from onnxdoc.verification.replay import Misread, Replay


def replayed(
    builder: Builder, path: Path, reference: Reference, profile: Profile
) -> tuple[Rung, list[Misread]]:
    """The file holds the reference's own model."""
    replay = Replay(reference, partial(builder.replay, path))
    rung, whole = replay.run(profile), Submodel(reference.index, profile)
    found = [
        each
        for outer in replay.misreads.values()
        for each in _inside(builder, whole, outer) or [outer]
    ]
    if found:
        first = (
            f"'{found[0].nodes[-1].label}' is the first node that differs: {found[0].description}"
        )
        rung = replace(rung, detail=first)
    return rung, found


def _inside(builder: Builder, whole: Submodel, outer: Misread) -> list[Misread]:
    """The misreads that the nodes of a branch or a body show when they are a model of their own."""
    found = []
    for graph in outer.nodes[-1].subgraphs.values():
        with suppress(CannotCutError):
            part = whole.part([node for node in graph.nodes if node.op != "Constant"], graph)
            write_model(part.index.model, path := builder.folder / "subgraph.onnx")
            nodes = {
                tuple(node.proto.output): node
                for node in whole.index.nodes
                if graph in node.graph.lineage()
            }
            for each in replayed(builder, path, Reference(part.index), part.profile)[1]:
                own = [nodes[tuple(node.proto.output)] for node in each.nodes]
                found.append(each._replace(nodes=own, value=own[-1].graph.value(each.value.name)))
    return found
