"""Bisects a graph with real builds, keeping only the cuts after which the error is the same."""

import re
import time
from bisect import bisect_left
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from onnxdoc.analysis.index import Index
from onnxdoc.builder.builder import Builder
from onnxdoc.builder.failure import Failure
from onnxdoc.files.writer import write_model
from onnxdoc.graph.index import Graph, Node
from onnxdoc.progress import silent
from onnxdoc.protos import reads
from onnxdoc.reduction.submodel import CannotCutError, Submodel
from onnxdoc.text import count

_BRACKETED = re.compile(r"\{[^{}]*\}|\[[^\[\]]*\]|'[^']*'|\"[^\"]*\"")
_SOURCE_LINE = re.compile(r"\w+\.(?:cpp|cc|h):\d+")
_WORD = re.compile(r"[\w/.]+")


class _OutOfTimeError(Exception):
    pass


def named_node(failure: Failure, index: Index) -> Node | None:
    """The parser calls a node without a name after its first output."""
    for node in index.nodes if failure.node else ():
        if failure.node == (node.proto.name or f"node_of_{next(iter(node.proto.output), '')}"):
            return node
    return None


class Search:
    """`best` always fails as the whole did, so the search may stop at any time."""

    def __init__(
        self,
        whole: Submodel,
        failure: Failure,
        builder: Builder,
        budget: float,
        workspace_mib: int | None = None,
        precision: str = "fp32",
    ) -> None:
        self.best, self.builds, self.is_complete = whole, 0, False
        self._failure, self._builder = failure, builder
        self._settings = (workspace_mib, precision)
        self._deadline = time.monotonic() + budget
        self._names = {value.name for value in whole.index.values()}
        self._names |= {node.proto.name for node in whole.index.nodes}

    def run(self) -> "Search":
        with suppress(_OutOfTimeError):
            if node := named_node(self._failure, self.best.index):
                self._try(self.best, [node], node.graph)
            self._shrink()
            while self._enter_subgraph():
                self._shrink()
            if self.best.parent and self.best.profile:
                self.adopt(self.best.frozen())
            self.is_complete = True
        return self

    def _shrink(self) -> None:
        """Bisect for the last node that is needed, then the first, then drop what lies between."""
        source = self.best
        nodes = source.nodes
        counts = range(len(nodes))
        end = bisect_left(
            counts, True, min(1, len(nodes)), key=lambda n: self._try(source, nodes[:n])
        )
        nodes = (
            _ancestors(nodes[:end]) if self._try(source, _ancestors(nodes[:end])) else nodes[:end]
        )
        if len(nodes) > 1 and self._try(source, nodes[-1:]):
            return
        counts, least = range(len(nodes)), min(2, len(nodes))
        length = bisect_left(counts, True, least, key=lambda n: self._try(source, nodes[-n:]))
        nodes = nodes[-length:]
        width = len(nodes) // 2
        while width:
            before, start = len(nodes), 0
            while start < len(nodes):
                rest = nodes[:start] + nodes[start + width :]
                if self._try(source, rest):
                    nodes = rest
                else:
                    start += width
            width = width // 2 or int(len(nodes) < before)

    def _enter_subgraph(self) -> bool:
        source = self.best
        graphs = (graph for node in source.nodes for graph in node.subgraphs.values())
        return any(self._try(source, [n for n in g.nodes if n.op != "Constant"], g) for g in graphs)

    def _try(self, source: Submodel, nodes: Sequence[Node], scope: Graph | None = None) -> bool:
        try:
            part = source.part(nodes, scope)
        except CannotCutError:
            return False
        return part.size < self.best.size and self.adopt(part)

    def adopt(self, submodel: Submodel) -> bool:
        """Build it, and make it the best if it fails in the same way."""
        left = self._deadline - time.monotonic()
        if left <= 0:
            raise _OutOfTimeError
        self.builds += 1
        self._builder.progress(
            f"Build {self.builds}: trying {count(submodel.size, 'node')}, "
            f"down to {self.best.size} so far, {left:.0f} s left"
        )
        if self.fails_alike(submodel, min(left, self._builder.timeout)):
            self.best = submodel
        elif time.monotonic() >= self._deadline:
            raise _OutOfTimeError
        return self.best is submodel

    def fails_alike(self, submodel: Submodel, timeout: float) -> bool:
        builder = replace(self._builder, timeout=timeout, progress=silent)
        folder = builder.folder / "part"
        folder.mkdir(exist_ok=True)
        for stale in folder.iterdir():
            stale.unlink()
        write_model(submodel.index.model, folder / "part.onnx")
        part = (folder / "part.onnx", submodel.index, submodel.profile)
        built = builder.build(*part, *self._settings, parse_only=self._failure.is_from_parser)
        failure = built.failure
        if failure is None or (failure.rule == "build-timeout" and timeout < self._builder.timeout):
            return False
        return self._gist(failure) == self._gist(self._failure)

    def _gist(self, failure: Failure) -> tuple[object, ...]:
        """The error without the names and sizes that change as the graph shrinks."""
        text = failure.message
        places = _SOURCE_LINE.findall(text)
        for _ in range(3):
            text = _BRACKETED.sub("", text)
        words = [w.strip(".") for w in _WORD.findall(text)]
        return failure.rule, places, [w for w in words if w.isalpha() and w not in self._names]


def _ancestors(nodes: list[Node]) -> list[Node]:
    """The last node, and those that it depends on."""
    kept: list[Node] = []
    needed: set[str] = set()
    for node in reversed(nodes):
        if not kept or not needed.isdisjoint(node.proto.output):
            kept.append(node)
            needed.update(reads(node.proto))
    return kept[::-1]
