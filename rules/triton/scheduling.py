"""Batches, and the instances that run them."""

import re

from onnxdoc.kit import Context, Findings, Severity, Triton, first_conflict, inputs

from .._shared.configs import rows_at
from ._triton import BACKEND, BATCHED, CORE, PLAN, VECTOR, TritonRule, example

_ONE = VECTOR.replace("N,", "1,")
_FROZEN = "net (float[N,4] x) => (y) <int64[2] flat = {1,-1}> { y = Reshape(x, flat) }"
_FREE = "Or free the batch, with 'onnxdoc fix --dynamic-batch'."


class TritonMaxBatchSize(TritonRule):
    """The model cannot be served in batches of up to `max_batch_size`.

    Above 0, axis 0 of every input and output must be the batch, and the engine's profile must reach
    from 1 to that size. Auto-complete takes 0 as not given, and turns batching on if the dims are one
    axis short.
    """

    id = "triton-max-batch-size"
    source = f"{BACKEND}; the ONNX Runtime backend, onnxruntime_utils.cc"

    def check_config(self, config: Triton, context: Context) -> Findings:
        setting, size = config["max_batch_size"], config.batch_size
        if (setting.value or 0) < 0:
            yield self.config_error(setting, f"{setting} is negative.", expected=0)
        elif not size and config.is_batched:
            message = "max_batch_size is 0, and the dims leave out axis 0, which works only with auto-complete."
            yield self.config_warning(
                setting, message, "Set it to the largest batch, or give whole shapes."
            )
        elif size and config.model:
            yield from list(self._faults(config, size, context))[:1]

    def _faults(self, config: Triton, size: int, context: Context) -> Findings:
        setting = config["max_batch_size"]
        ragged = {each.name for each in config.tensors if each.entry.get("allow_ragged_batch")}
        ragged |= {
            n
            for key in ("batch_input", "batch_output")
            for each in config.root.all(key)
            for n in each.get("target_name", [])
        }
        batched = [
            e
            for e in config.inputs
            if e.shape and e.name not in ragged and not inputs.is_shape_input(e.value)
        ]
        whole = "Then give whole shapes in dims."
        if not config.uses_tensorrt:
            listed = {each.name for each in config.tensors}
            for each in (*batched, *(e for e in config.outputs if e.name in listed - ragged)):
                if isinstance(rows := (each.value.declared_shape or (None,))[0], int):
                    message = (
                        f"{setting} needs a dynamic axis 0, and that of '{each.name}' is {rows}."
                    )
                    yield self.config_error(setting, message, f"{whole} {_FREE}", 0)
            return
        fixed = {e.name: rows for e in batched if isinstance(rows := (e.shape or ())[0], int)}
        for name, rows in sorted(fixed.items(), key=lambda item: item[1]):
            if rows < size:
                message = f"max_batch_size is {size}, and axis 0 of the input '{name}' is fixed at {rows}."
                yield self.config_error(
                    setting, message, f"{_FREE if rows == 1 else whole}", int(rows == 1)
                )
            elif rows > 1:
                yield self.config_finding(
                    Severity.WARNING if rows == size else Severity.ERROR,
                    setting,
                    f"With {setting} a batch may be smaller than {rows}, the only size that '{name}' takes.",
                    f"{whole} {_FREE}",
                    0,
                )
        profiled = {e.name: context.profile[e.name] for e in batched if e.name in context.profile}
        for name, sizes in profiled.items():
            if sizes.max and sizes.max[0] < size:
                message = (
                    f"max_batch_size is {size}, and the profile of '{name}' ends at {sizes.max[0]}."
                )
                yield self.config_error(setting, message, "Or widen the profile.", sizes.max[0])
        if not ragged and not fixed.keys() - {name for name, rows in fixed.items() if rows == 1}:
            yield from self._of_graph(config, size)
        for name, sizes in profiled.items():
            if sizes.min and sizes.min[0] > 1:
                message = f"With {setting} a batch may be 1, and the profile of '{name}' starts at {sizes.min[0]}."
                yield self.config_warning(setting, message, "Start the profile at 1.")

    def _of_graph(self, config: Triton, size: int) -> Findings:
        setting, model = config["max_batch_size"], config.model
        if not model or first_conflict(model, config.input_sizes(1)):
            return
        if node := first_conflict(model, config.input_sizes(size)):
            message = (
                f"max_batch_size is {size}, and at that size '{node.label}' ({node.op}) fails."
            )
            yield self.config_error(setting, message, _FREE, 1)
        for each in (
            each for each in config.outputs if each.shape and not config.may_be_shape(each)
        ):
            if (rows := rows_at(config, each, size)) not in (size, None):
                is_frozen = rows_at(config, each, 1) == 1
                yield self.config_error(
                    setting,
                    f"max_batch_size is {size}, "
                    f"and axis 0 of the output '{each.name}' is then {rows}, not the batch.",
                    _FREE if is_frozen else "Then give whole shapes in dims.",
                    int(is_frozen),
                )

    flagged = (
        example(BATCHED, model=_ONE),
        example(BATCHED, model=_FROZEN),
        example(BATCHED, model=VECTOR.replace("N,", "8,")),
        example(BATCHED, min_shapes="x:1x4", max_shapes="x:4x4"),
        example(PLAN, 'input { name: "x" dims: [4] }'),
        example('backend: "onnxruntime"', "max_batch_size: 1", model=_ONE),
    )
    near_misses = (example(BATCHED), example(PLAN, "max_batch_size: 1", model=_ONE))


class TritonDynamicBatching(TritonRule):
    """`dynamic_batching` has no batch to work with, or prefers one that is too large."""

    id = "triton-dynamic-batching"
    source = CORE

    def check_config(self, config: Triton, context: Context) -> Findings:
        batching, size = config["dynamic_batching"], config.batch_size
        # With no size given, auto-complete takes the engine's, unless the dims rule a batch out.
        is_open = not size and (config.is_batched or not any(each.dims for each in config.tensors))
        is_open = is_open or (
            not size and config.model is None and not config["max_batch_size"].is_set
        )
        for holder in (batching, config["sequence_batching"]["oldest"]):
            setting = holder["preferred_batch_size"]
            fitting = [n for n in setting.value or () if n > 0 and (is_open or n <= size)]
            if fitting != (setting.value or []):
                message = f"{setting} must lie between 1 and max_batch_size, which is {size}."
                advice = "" if size else "Delete it, or set max_batch_size."
                yield self.config_error(
                    setting, message, advice, (fitting or [size]) if size else None
                )
                return
        if batching.is_set and not size and not is_open:
            message = "dynamic_batching does nothing while max_batch_size is 0."
            yield self.config_warning(
                batching, message, "Set max_batch_size, and leave axis 0 out of dims."
            )

    flagged = (
        example(BATCHED, "dynamic_batching { preferred_batch_size: [4, 16] }"),
        example(PLAN, 'input { name: "x" dims: [-1, 4] }', "dynamic_batching { }"),
    )
    near_misses = (example(BATCHED, "dynamic_batching { preferred_batch_size: [4, 8] }"),)


class TritonInstanceGroup(TritonRule):
    """An instance group asks for something that the backend cannot do.

    An engine runs on a GPU. `profile` holds the indices of the engine's profiles, as strings, and an
    engine has only profile 0 unless it was built with more.
    """

    id = "triton-instance-group"
    source = f"{CORE}; {BACKEND}"

    def check_config(self, config: Triton, context: Context) -> Findings:
        for group in config.root.all("instance_group"):
            kind, profile = group["kind"], group["profile"]
            has_no_gpu = kind.value in ("KIND_CPU", "KIND_MODEL")
            if has_no_gpu and config.backend == "tensorrt":
                message = f"{kind} cannot run an engine."
                yield self.config_error(kind, message, expected=config.word("KIND_GPU"))
            elif has_no_gpu and group.get("gpus"):
                yield self.config_error(
                    group["gpus"], f"gpus does not go with {kind}.", "Delete it."
                )
            names = profile.value or []
            if names and not config.uses_tensorrt:
                yield self.config_error(
                    profile, "profile is only for the TensorRT backend.", "Delete it."
                )
            elif not all(re.match(r"\s*\+?[0-9]", name) for name in names):
                message = f"{profile} does not hold the indices of profiles."
                yield self.config_error(profile, message, expected=["0"])
            elif any(name.strip(" 0") for name in names):
                message = f"{profile} needs an engine with several profiles."
                yield self.config_note(
                    profile, message, "Build it with trtexec's --profile, or delete this."
                )

    flagged = (
        example(PLAN, "instance_group { kind: KIND_CPU }"),
        example(PLAN, 'instance_group { profile: ["small"] }'),
    )
    near_misses = (example(PLAN, 'instance_group { kind: KIND_GPU count: 2 profile: ["0"] }'),)
