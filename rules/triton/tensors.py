"""The names, types and formats in `input` and `output`, against the engine's tensors."""

import difflib

from onnxdoc.kit import Context, Findings, Severity, Triton, listing

from ._triton import BACKEND, BATCHED, CORE, INDICES, TritonRule, example

_TWO = "net (float[N,4] a, float[N,4] b) => (y, z) { y = Add(a, b)  z = Mul(a, b) }"
_ENGINE_TYPES = ("BOOL", "UINT8", "INT8", "INT32", "INT64", "FP16", "FP32", "BF16")


class TritonTensorName(TritonRule):
    """The config names a tensor that the model lacks, or leaves one out.

    Auto-complete fills in `input` or `output` only if the list is empty. The TensorRT backend needs
    every output too.
    """

    id = "triton-tensor-name"
    source = BACKEND

    def check_config(self, config: Triton, context: Context) -> Findings:
        for key, bound in (("input", config.inputs), ("output", config.outputs)):
            entries = [each for each in config.tensors if each.entry.key == key]
            listed = {each.name for each in entries} | _named_elsewhere(config)
            missing = [each.name for each in bound if each.name not in listed]
            for entry, name, binding in entries:
                if not name:
                    yield self.config_error(entry["name"], f"An {key} has no name.", "Give it one.")
                elif bound and not binding and not self._is_overridable(config, name):
                    close = difflib.get_close_matches(name, missing, 1, 0)
                    missing = [each for each in missing if each not in close]
                    yield self.config_error(
                        entry["name"],
                        f"The name '{name}' is not that of an {key} of the model.",
                        f"Its {key}s are {listing((repr(each.name) for each in bound), 8)}.",
                        close[0] if close else None,
                    )
            if entries and missing and config.uses_tensorrt:
                yield self.config_error(
                    entries[0].entry,
                    f"{key} leaves out {listing(map(repr, missing), 8)}.",
                    f"List every {key}, or none.",
                )

    def _is_overridable(self, config: Triton, name: str) -> bool:
        """onnxruntime lets a request replace an initializer that is also listed as an input."""
        graph = config.model.model.proto.graph if config.model else None
        return not config.uses_tensorrt and bool(
            graph and name in [each.name for each in graph.input]
        )

    flagged = (
        example(BATCHED, 'input { name: "images" }'),
        example(BATCHED, 'input { name: "a" }', model=_TWO),
        example(BATCHED, 'output { name: "y" }', model=_TWO),
    )
    near_misses = (
        example(BATCHED, 'input [{ name: "a" }, { name: "b" }]', model=_TWO),
        example('backend: "onnxruntime"', 'output { name: "y" }', model=_TWO),
    )


def _named_elsewhere(config: Triton) -> set[str]:
    """The tensors that a scheduler supplies or takes."""
    sequence = config["sequence_batching"]
    names = {each.get("name") for each in sequence.all("control_input")}
    names |= {
        each.get(key) for each in sequence.all("state") for key in ("input_name", "output_name")
    }
    return names | {
        name for each in config.root.all("batch_input") for name in each.get("target_name", [])
    }


class TritonDataType(TritonRule):
    """`data_type` is not that of the engine's tensor.

    An INT64 of the model is TYPE_INT32 up to the 24.04 container, which has TensorRT 8, and TYPE_INT64
    after it. A DOUBLE becomes TYPE_FP32, and `--fp16` leaves inputs and outputs as they are. Triton's
    own message, "unexpected datatype A, expecting B", gives the engine's type as A.
    """

    id = "triton-data-type"
    source = BACKEND

    def check_config(self, config: Triton, context: Context) -> Findings:
        for entry, name, binding in config.tensors:
            setting = entry["data_type"]
            expected = binding and config.data_type(binding.type)
            if setting.value in (None, "TYPE_INVALID"):
                continue
            if binding and expected and expected != setting.value:
                holder = "the engine" if config.uses_tensorrt else "the model"
                own = str(binding.value.dtype)
                why = f"; {context.target.title} narrows the model's {own}" * (own != binding.type)
                message = (
                    f"data_type of '{name}' is {setting.value}, and {holder} has {expected}{why}."
                )
                yield self.config_error(setting, message, expected=expected)
            elif config.backend == "tensorrt" and not binding:
                known = [f"TYPE_{each}" for each in _ENGINE_TYPES]
                known = [
                    e for e in known if context.target.has_int64 or e[5:] not in ("INT64", "BF16")
                ]
                if setting.value not in known:
                    message = (
                        f"data_type of '{name}' is {setting.value}, "
                        f"which no engine of {context.target.title} has."
                    )
                    yield self.config_error(setting, message, f"Give one of {', '.join(known)}.")

    flagged = (
        example(BATCHED, 'input { name: "x" data_type: TYPE_FP16 }'),
        example(
            BATCHED,
            'output { name: "y" data_type: TYPE_INT64 }',
            model=INDICES,
            target="triton-24.04",
        ),
    )
    near_misses = (
        example(
            BATCHED,
            'output { name: "y" data_type: TYPE_INT64 }',
            model=INDICES,
            target="triton-24.05",
        ),
        example(
            BATCHED,
            'output { name: "y" data_type: TYPE_INT32 }',
            model=INDICES,
            target="triton-24.04",
        ),
    )


class TritonFormat(TritonRule):
    """`format` or `is_non_linear_format_io` does not describe the tensor.

    FORMAT_NCHW and FORMAT_NHWC need three dims, and transpose nothing. `is_non_linear_format_io` is
    for an engine that was built with a vectorized format, which none is by default.
    """

    id = "triton-format"
    source = f"{CORE}; {BACKEND}"

    def check_config(self, config: Triton, context: Context) -> Findings:
        for entry, name, _ in config.tensors:
            form, packed, dims = (
                entry["format"],
                entry["is_non_linear_format_io"],
                entry.get("dims"),
            )
            if form.value in ("FORMAT_NCHW", "FORMAT_NHWC") and dims:
                channels, other = (dims[0], dims[-1])[:: 1 if form.value == "FORMAT_NCHW" else -1]
                if len(dims) != 3:
                    message = f"{form} needs 3 dims, and '{name}' has {len(dims)}."
                    yield self.config_error(form, message, "Delete format; it changes no data.")
                elif channels > 4 and other in (1, 3):
                    message = f"{form} does not describe '{name}', whose dims are {dims}."
                    yield self.config_warning(
                        form, message, "Correct it or delete it; Triton transposes nothing."
                    )
            if packed.value:
                is_impossible = not config.uses_tensorrt or len(dims or range(3)) != 3
                yield self.config_finding(
                    Severity.ERROR if is_impossible else Severity.WARNING,
                    packed,
                    f"is_non_linear_format_io of '{name}' needs an engine with a vectorized format, and 3 dims.",
                    "" if is_impossible else "Keep it only if the engine is built so.",
                    False,
                )

    flagged = (
        example(BATCHED, 'input { name: "x" format: FORMAT_NCHW dims: [4] }'),
        example(BATCHED, 'input { name: "x" dims: [4] is_non_linear_format_io: true }'),
    )
    near_misses = (
        example(
            BATCHED,
            'input { name: "x" format: FORMAT_NCHW dims: [3, 8, 8] }',
            model="net (float[N,3,8,8] x) => (y) { y = Relu(x) }",
        ),
    )
