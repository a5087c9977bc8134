"""Einsum as a chain of MatMuls, and MatMul in the forms that TensorRT lacks."""

from functools import reduce
from typing import NamedTuple

from onnxdoc.kit import CannotFixError, Expr, Node, Patch, is_float, lowers

from ..operands import operands, optional


def _cost(node: Node) -> str | None:
    return None if is_float(node.input().dtype) else "every product is held in memory"


def _matmul(a: Expr, b: Expr) -> Expr:
    """For ranks of 2 or more."""
    if is_float(a.dtype):
        return a @ b
    return (a.unsqueeze(-1) * b.unsqueeze(-3)).reduce("Sum", [-2])


@lowers("MatMul", cost=_cost)
def matmul(node: Node, patch: Patch) -> Expr:
    a, b = operands(node, patch, 2)
    result = _matmul(a.unsqueeze(0) if a.rank == 1 else a, b.unsqueeze(1) if b.rank == 1 else b)
    return result.squeeze(*[-2] * (a.rank == 1), *[-1] * (b.rank == 1))


@lowers("Gemm", cost=_cost)
def gemm(node: Node, patch: Patch) -> Expr:
    (a, b), c = operands(node, patch, 2), optional(node, patch, 2)
    alpha, beta = float(node.attr("alpha", 1.0)), float(node.attr("beta", 1.0))
    if not is_float(a.dtype) and (alpha % 1 or beta % 1):
        raise CannotFixError("it scales integers by a fraction")
    a, b = (x.transpose([1, 0]) if node.attr(f) else x for x, f in ((a, "transA"), (b, "transB")))
    return _matmul(a, b) * alpha + (0 if c is None else c * beta)


class _Term(NamedTuple):
    x: Expr
    sizes: dict[str, Expr]
    """By label, in the order of the axes."""

    def summed(self, wanted: set[str]) -> "_Term":
        axes = [axis for axis, label in enumerate(self.sizes) if label not in wanted]
        sizes = {label: size for label, size in self.sizes.items() if label in wanted}
        return _Term(self.x.reduce("Sum", axes), sizes)

    def ordered(self, labels: list[str]) -> Expr:
        return self.x.transpose([list(self.sizes).index(label) for label in labels])


def split_equation(node: Node) -> tuple[list[str], str | None]:
    left, arrow, right = node.attr("equation").replace(" ", "").partition("->")
    return left.split(","), right if arrow else None


def _labelled(node: Node, tensors: list[Expr]) -> tuple[list[list[str]], list[str]]:
    """Each axis gets one label; those of an ellipsis are numbered from the right."""
    terms, result = split_equation(node)
    pairs = zip(terms, tensors, strict=True)
    spans = [x.rank - len(term) + 3 if "..." in term else 0 for term, x in pairs]

    def spelled(term: str, span: int) -> list[str]:
        before, dots, after = term.partition("...")
        return [*before, *(f".{at}" for at in reversed(range(span)) if dots), *after]

    if result is None:
        letters = "".join(terms).replace(".", "")
        result = "..." + "".join(sorted(each for each in letters if letters.count(each) == 1))
    return list(map(spelled, terms, spans)), spelled(result, max(spans))


def _without_repeats(x: Expr, labels: list[str], broadcast: set[str]) -> _Term:
    """Take diagonals, and drop axes of size 1 that broadcast against another operand."""
    axes = [(label, x.size(axis)) for axis, label in enumerate(labels)]
    for axis in reversed(range(len(labels))):
        label, size = axes[axis]
        first = labels.index(label)
        if first != axis:
            steps = size.range()
            on_diagonal = steps.along(first, len(axes)).equals(steps.along(axis, len(axes)))
            x = on_diagonal.where(x, 0).reduce("Sum", [axis])
        elif label in broadcast and size.is_all(1):
            x = x.squeeze(axis)
        else:
            continue
        del axes[axis]
    return _Term(x, dict(axes))


def _contracted(a: _Term, b: _Term, wanted: set[str]) -> _Term:
    a, b = a.summed(wanted | b.sizes.keys()), b.summed(wanted | a.sizes.keys())
    shared = [label for label in a.sizes if label in b.sizes]
    batch = [label for label in shared if label in wanted]
    inner = [label for label in shared if label not in wanted]
    left, right = ([label for label in term.sizes if label not in shared] for term in (a, b))

    def matrix(term: _Term, rows: list[str], columns: list[str]) -> Expr:
        x = term.ordered(batch + rows + columns)
        if len(rows) == len(columns) == 1:
            return x
        merged = (x.product([term.sizes[label] for label in part]) for part in (rows, columns))
        return x.reshape(*(term.sizes[label] for label in batch), *merged)

    product = _matmul(matrix(a, left, inner), matrix(b, inner, right))
    sizes = {label: a.sizes[label].at_least(b.sizes[label]) for label in batch}
    sizes |= {label: a.sizes[label] for label in left} | {label: b.sizes[label] for label in right}
    is_matrix = len(left) == len(right) == 1
    return _Term(product if is_matrix else product.reshape(*sizes.values()), sizes)


@lowers("Einsum", cost=_cost)
def einsum(node: Node, patch: Patch) -> Expr:
    tensors = operands(node, patch)
    labels, result = _labelled(node, tensors)
    axes = ((x, *each) for x, own in zip(tensors, labels, strict=True) for each in enumerate(own))
    larger = {label for x, axis, label in axes if not x.size(axis).is_all(1)}
    terms = [_without_repeats(x, own, larger) for x, own in zip(tensors, labels, strict=True)]

    def join(done: _Term, at: int) -> _Term:
        later = {label for term in terms[at + 1 :] for label in term.sizes}
        return _contracted(done, terms[at], later | set(result))

    return reduce(join, range(1, len(terms)), terms[0]).summed(set(result)).ordered(result)
