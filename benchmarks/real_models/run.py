"""Checks, builds and fixes real models, and gives each peer its turn.

    python -m benchmarks.real_models.run FOLDER [PATTERN]

Downloads stay in FOLDER. It needs the extras `rtx` and `benchmarks`. A peer that is not on the
PATH is reported as not run.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort

import onnxdoc
from benchmarks.conformance.cases import Array
from benchmarks.conformance.real_build import build_error
from benchmarks.real_models.cases import FAILING, SOUND, Case
from benchmarks.real_models.sources import UnavailableError
from onnxdoc.graph.profile import parse_shapes
from onnxdoc.protos import real_inputs

PEERS = {
    "Polygraphy": "polygraphy surgeon sanitize --fold-constants IN -o OUT",
    "onnxslim": "onnxslim IN OUT",
    "onnxsim": "onnxsim IN OUT",
    "trtcheck": "trtcheck IN --fix --output OUT",
}
_PEER_SECONDS = 300
_UNSEEN_SEED = 2026


def feeds_for(case: Case, path: Path, shapes: str | None) -> dict[str, Array]:
    """Made here, so that none of onnxdoc's own samples is among them."""
    random, given, feeds = np.random.default_rng(_UNSEEN_SEED), parse_shapes(shapes), {}
    for value in real_inputs(onnx.load(path, load_external_data=False).graph):
        kind = value.type.tensor_type
        dtype = onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type)
        shape = given.get(value.name, [dim.dim_value or 2 for dim in kind.shape.dim])
        wanted = case.values.get(value.name)
        if wanted is None and dtype.kind in "iu":
            wanted = range(256 if dtype == np.uint8 else 10)
        if isinstance(wanted, range):
            wanted = random.integers(wanted.start, wanted.stop, shape)
        feeds[value.name] = np.asarray(
            random.standard_normal(shape) if wanted is None else wanted, dtype
        )
    return feeds


def builds(case: Case, path: Path) -> bool:
    feeds = feeds_for(case, path, case.shapes)
    return build_error(onnx.load(path).SerializeToString(), feeds) is None


def outputs(path: Path, feeds: dict[str, Array]) -> list[Array]:
    options = ort.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    if any(node.op_type == "DynamicQuantizeLSTM" for node in onnx.load(path).graph.node):
        # Its kernel saturates on a CPU without VNNI, unless the optimizer is told to avoid that.
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        options.add_session_config_entry("session.x64quantprecision", "1")
    session = ort.InferenceSession(path, options, ["CPUExecutionProvider"])
    results = session.run(None, {each.name: feeds[each.name] for each in session.get_inputs()})
    return [_as_table(result) for result in results]


def _as_table(result: Any) -> Array:
    return np.array([list(row.values()) for row in result]) if isinstance(result, list) else result


def difference(case: Case, original: Path, fixed: Path) -> str:
    feeds = feeds_for(case, original, case.unseen or case.shapes)
    pairs = list(zip(outputs(original, feeds), outputs(fixed, feeds), strict=True))
    gap = max(float(np.abs(old.astype(float) - new).max()) for old, new in pairs)
    return f"{gap:.2g} of {max(float(np.abs(old).max()) for old, _ in pairs):.2g}"


def peer_outcome(command: str, case: Case, original: Path, output: Path) -> str:
    words = [{"IN": str(original), "OUT": str(output)}.get(word, word) for word in command.split()]
    if not shutil.which(words[0]):
        return "not run"
    output.unlink(missing_ok=True)
    try:
        subprocess.run(words, capture_output=True, timeout=_PEER_SECONDS)
    except subprocess.TimeoutExpired:
        return "timed out"
    if not output.exists():
        return "no output"
    return _word(builds(case, output))


def _word(built: bool) -> str:
    return "builds" if built else "fails"


def measure(case: Case, folder: Path) -> tuple[list[str], bool]:
    """The row, and whether onnxdoc was right."""
    path, fixed = case.source(folder).resolve(), folder / "fixed.onnx"
    errors = onnxdoc.check(path, target="rtx", shapes=case.shapes).errors
    before = builds(case, path)
    row = [", ".join(sorted({f"`{each.rule}`" for each in errors})) or "no error", _word(before)]
    if before:
        return row, not errors
    result = onnxdoc.fix(path, fixed, target="rtx", shapes=case.shapes, build=False, **case.options)
    after = builds(case, fixed)
    row += [_word(after), difference(case, path, fixed) if result.applied else ""]
    row += [peer_outcome(command, case, path, folder / "peer.onnx") for command in PEERS.values()]
    return row, bool(errors) and result.ok == after != case.has_no_fix


def main(folder: Path, pattern: str = "") -> int:
    folder.mkdir(exist_ok=True)
    folder = folder.resolve()
    # onnxruntime's quantizers and optimizers leave copies of the weights in the working directory.
    os.chdir(folder)
    columns = ["Model", "`check`", "Before", "After", "Difference", *PEERS]
    print(f"| {' | '.join(columns)} |\n|{'---|' * len(columns)}")
    wrong = []
    for case in (each for each in [*FAILING, *SOUND] if re.search(pattern, each.name)):
        name = " ".join([case.name, *(f"`--{key.replace('_', '-')}`" for key in case.options)])
        try:
            row, is_right = measure(case, folder)
        except (UnavailableError, OSError) as error:
            row, is_right = [f"not run: {str(error).splitlines()[0][:80]}"], True
        wrong += [name] * (not is_right)
        cells = [name, *row, *[""] * (len(columns) - len(row) - 1)]
        print(f"| {' | '.join(cells)} |", flush=True)
    if wrong:
        print(f"\nonnxdoc was wrong on: {'; '.join(wrong)}")
    return int(bool(wrong))


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    sys.exit(main(Path(sys.argv[1]), *sys.argv[2:]))
