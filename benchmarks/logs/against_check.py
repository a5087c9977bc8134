"""Holds `explain` to `check`, on the logs of real TensorRT-RTX builds that fail. Needs fork.

python -m benchmarks.logs.against_check [--graphs N] [--first SEED] [--skip-operator-tests]
"""

import argparse
import multiprocessing
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from functools import partial

import onnx

import onnxdoc
from benchmarks.conformance.cases import Array, Case, collect
from benchmarks.logs.real_log import failure_log
from benchmarks.random_graphs.generator import generate


@dataclass(frozen=True)
class Agreement:
    """Whether the first cause names a rule that `check` reports, and one of that error's nodes."""

    rule: bool
    node: bool
    blames_model: bool
    """The fault is the model's or TensorRT's, and not the program's or the machine's."""


@dataclass(frozen=True)
class Outcome:
    name: str
    log: bytes
    expected: tuple[str, ...]
    said: str
    alone: Agreement
    with_model: Agreement


def _agreement(cause: onnxdoc.Finding, errors: list[onnxdoc.Finding]) -> Agreement:
    nodes = {node for each in errors for node in each.nodes}
    return Agreement(
        any(each.rule in cause.values["rules"] for each in errors),
        not nodes or not nodes.isdisjoint(cause.nodes),
        cause.values["fault"] in ("model", "tensorrt"),
    )


def judge(
    name: str, model: onnx.ModelProto, least: dict[str, Array], most: dict[str, Array]
) -> Outcome | None:
    """None if the model builds, or `check` gives no answer to compare with."""
    for at, node in enumerate(model.graph.node):
        node.name = node.name or f"{node.op_type}_{at}"  # as an exporter would
    log = failure_log(model.SerializeToString(), least, most)
    if log is None:
        return None
    low, high = (
        {key: x.shape for key, x in sizes.items() if least[key].shape != most[key].shape}
        for sizes in (least, most)
    )
    checked = onnxdoc.check(model, target="rtx", min_shapes=low, opt_shapes=low, max_shapes=high)
    if not (errors := list(checked.errors)):
        return None
    alone, tied = (onnxdoc.explain(log, model=given).errors[0] for given in (None, model))
    expected = tuple(dict.fromkeys(each.rule for each in errors))
    said = f"{alone.rule}: {alone.message}"
    return Outcome(name, log, expected, said, _agreement(alone, errors), _agreement(tied, errors))


def judge_graph(seed: int) -> Outcome | None:
    case = generate(seed)
    assert case
    return judge(f"seed {seed}", case.model, *case.samples)


def _judge_test(case: Case) -> Outcome | None:
    return judge(case.name, onnx.load_from_string(case.model), case.feeds, case.feeds)


def _outcomes(jobs: list[Callable[[], Outcome | None]]) -> Iterator[Outcome]:
    """In a worker, since onnxruntime crashes on a few graphs while they are made."""
    while jobs:
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
            try:
                while jobs:
                    if outcome := pool.submit(jobs.pop(0)).result():
                        yield outcome
            except BrokenProcessPool:
                print("a model was left out, as its process died", file=sys.stderr)


def _report(title: str, outcomes: list[Outcome]) -> None:
    for each in outcomes:
        if not (each.alone.rule and each.alone.blames_model and each.with_model.rule):
            tied = "" if each.with_model.rule else ", even with the model"
            print(
                f"{each.name}: not {', '.join(each.expected)}{tied}: {each.said}", file=sys.stderr
            )
    cells = [
        sum(getattr(getattr(each, mode), measure) for each in outcomes)
        for mode, measures in (
            ("alone", ("blames_model", "rule", "node")),
            ("with_model", ("rule", "node")),
        )
        for measure in measures
    ]
    print(f"| {title} | {len(outcomes)} | {' | '.join(map(str, cells))} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--graphs", type=int, default=500)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--skip-operator-tests", action="store_true")
    options = parser.parse_args()
    print("| Models | Logs | Fault | Rule | Node | Rule, with the model | Node, with the model |")
    print("|---|---|---|---|---|---|---|")
    if not options.skip_operator_tests:
        _report(
            "Operator tests", list(_outcomes([partial(_judge_test, each) for each in collect()]))
        )
    seeds = range(options.first, options.first + options.graphs)
    _report("Random graphs", list(_outcomes([partial(judge_graph, seed) for seed in seeds])))


if __name__ == "__main__":
    main()
