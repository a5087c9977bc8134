"""Time and kernels that only move data from one layout to another."""

import re
from collections import Counter
from collections.abc import Iterator

from onnxdoc.kit import Log, Reading, Role, count, listing

_REFORMAT = re.compile(r"reformat|copynode| copy$|nchwtonhwc|nhwctonchw", re.IGNORECASE)
_TRANSPOSE = re.compile(
    r"(?<!conv)(?<!conv_)(?<!conv2d_)(?<!conv2d)transpose|permute|^__myl_(?:Resh|Move)*Tran(?:Resh|Move)*_",
    re.IGNORECASE,
)
_RESHAPE = re.compile(r"reshape|shuffle|squeeze|flatten", re.IGNORECASE)
_TENSOR_CORES = re.compile(r"884|1688|16816|8816|hmma|imma|wmma|tensorop|tensor\d", re.IGNORECASE)
_ARITHMETIC = re.compile(r"scudnn|gemm_|cudnn_|conv|winograd|xmma", re.IGNORECASE)
_WORTH_A_WARNING = 0.1
_CURE = "'onnxdoc fix' cancels transposes; --input-layout nchw removes those at the input."


def is_transpose(layer: str) -> bool:
    """A fused layer counts if it does nothing else."""
    parts = [part.rpartition("/")[2] for part in layer.split(" + ")]
    moves = all(_TRANSPOSE.search(part) or _RESHAPE.search(part) for part in parts)
    return moves and any(map(_TRANSPOSE.search, parts)) and "ForeignNode" not in layer


def _engine_transposes(log: Log) -> Iterator[Reading]:
    names = [
        name for name in log.engine_layers if is_transpose(name) and not _REFORMAT.search(name)
    ]
    if names and not log.timings:
        yield Reading(
            f"{count(len(names), 'transpose')} of the graph "
            f"{'remains' if len(names) == 1 else 'remain'} among the engine's "
            f"{count(len(log.engine_layers), 'layer')}.",
            _CURE,
            Role.REMARK,
            "redundant-transposes",
            lines=[log.engine_layers[name] for name in names],
            nodes=names[:50],
            values={"transposes": len(names)},
        )


def _time_shares(log: Log) -> Iterator[Reading]:
    if not (total := sum(log.timings.values())):
        return
    reformats = {name: time for name, time in log.timings.items() if _REFORMAT.search(name)}
    transposes = {
        n: time for n, time in log.timings.items() if n not in reformats and is_transpose(n)
    }
    shares = [sum(each.values()) / total for each in (reformats, transposes)]
    slowest = listing(f"{name} ({time / total:.1%})" for name, time in log.timings.most_common(3))
    yield Reading(
        f"Reformats take {shares[0]:.1%} of the time ({count(len(reformats), 'layer')}), and "
        f"transposes {shares[1]:.1%} ({count(len(transposes), 'layer')}). The slowest layers are "
        f"{slowest}.",
        f"{_CURE} Reformats come from changes of precision or layout between layers.",
        Role.RISK if sum(shares) >= _WORTH_A_WARNING else Role.REMARK,
        "layer-profile",
        ["redundant-transposes"] if transposes else [],
        lines=[log.fact_lines["timings"]] if "timings" in log.fact_lines else [],
        nodes=[name for name, _ in Counter(reformats | transposes).most_common(20)],
        values={
            "reformat_share": shares[0],
            "transpose_share": shares[1],
            "layers": len(log.timings),
        },
    )


def _layout_kernels(log: Log) -> Iterator[Reading]:
    forward = [kernel for kernel in log.kernels if kernel.is_forward]
    if found := [kernel for kernel in forward if _REFORMAT.search(kernel.name)]:
        ranking = Counter(kernel.layer for kernel in found).most_common()
        most = [layer for layer, number in ranking if number == ranking[0][1]]
        yield Reading(
            f"{len(found)} of the {len(forward)} forward kernels only convert between NCHW and "
            f"NHWC. The most are in {listing(most, 6)}, with "
            f"{ranking[0][1]}{' each' * (len(most) > 1)}.",
            "Tensor Cores want NHWC. Keep the network channels-last, or let TensorRT choose the "
            "layouts.",
            Role.RISK,
            "layout-kernels",
            lines=[kernel.line for kernel in found],
            nodes=most,
            values={"kernels": len(found), "by_layer": dict(ranking)},
        )


def _off_tensor_cores(log: Log) -> Iterator[Reading]:
    convolutions = [
        k for k in log.kernels if k.is_forward and "conv" in k.op and _ARITHMETIC.search(k.name)
    ]
    if not any(_TENSOR_CORES.search(each.name) for each in convolutions):
        return
    unaligned, others = [], []
    for kernel in (each for each in convolutions if not _TENSOR_CORES.search(each.name)):
        if "Offsets" in kernel.name:
            continue
        channels = re.search(r"\bC=(\d{1,9})", kernel.parameters)
        if channels and int(channels[1]) % 8:
            unaligned.append((kernel, int(channels[1])))
        else:
            others.append(kernel)
    for kernel, size in unaligned[:20]:
        place = "first convolution" if kernel.layer == convolutions[0].layer else "convolution"
        yield Reading(
            f"The {size}-channel {place} ({kernel.layer}) does not run on Tensor Cores.",
            "They want channels in multiples of 8; pad the input with zeros.",
            Role.REMARK,
            "off-tensor-cores",
            lines=[kernel.line],
            nodes=[kernel.layer],
        )
    if others:
        yield Reading(
            f"For {count(len(others), 'other convolution')}, cuDNN chose a kernel without Tensor "
            "Cores.",
            "The sizes allow them, so it found that kernel faster or saved a conversion.",
            Role.REMARK,
            "off-tensor-cores",
            lines=[kernel.line for kernel in others],
            nodes=[kernel.layer for kernel in others[:50]],
        )


LOG_CHECKS = [_engine_transposes, _time_shares, _layout_kernels, _off_tensor_cores]
