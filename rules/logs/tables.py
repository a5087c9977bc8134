"""Reads the tables in a log: an engine's layers, their times, and lists of kernels."""

import re

from onnxdoc.kit.logs import MAX_NAMES, Kernel, Line, State, reads, shortened, unprefixed

_MAX_KERNELS = 200_000
_TIME = re.compile(r"\d{1,12}\.\d+")


@reads("[GpuLayer] <name...>", "Layer(<>): <name>, Tactic:")
def _engine_layer(state: State, line: Line) -> None:
    if len(state.log.engine_layers) < MAX_NAMES:
        # From 8.2 the type comes first.
        name = re.sub(r"^[A-Z_]{3,30}: ", "", line.fields["name"])
        state.log.engine_layers.setdefault(shortened(name), line.number)


@reads("=== Profile (<> iterations")
def _layer_times(state: State, start: Line) -> None:
    """Up to 8.5 each row starts with the layer's name, and later it ends with it."""
    timings, columns = state.log.timings, [0, False]
    timings.clear()
    state.log.fact_lines["timings"] = start.number

    def take(line: Line) -> bool:
        row = unprefixed(line.text)
        if not columns[0]:
            if "Layer" in row and "Time" in row:
                columns[:] = 4 if "Median" in row else 3, row.endswith("Layer")
            return line.number < start.number + 5
        count, words = columns[0], row.split()
        times, name = (
            (words[:count], words[count:]) if columns[1] else (words[-count:], words[:-count])
        )
        if not name or name == ["Total"] or not all(map(_TIME.fullmatch, times)):
            return not row
        timings[shortened(" ".join(name))] += round(float(times[0]) * 1000)
        return len(timings) < MAX_NAMES

    state.follower = take


@reads("fprop", "bprop")
def _kernel(state: State, line: Line) -> None:
    """PyProf's columns: index, direction, layer, operator, parameters and kernel."""
    cells = line.text.replace("|", " ").split()
    at = next((at for at, cell in enumerate(cells) if cell in ("fprop", "bprop")), 0)
    is_row = at and cells[at - 1].isdecimal() and len(cells) > at + 3
    if is_row and len(state.log.kernels) < _MAX_KERNELS:
        layer, op, parameters = cells[at + 1 : at + 4]
        state.log.kernels.append(
            Kernel(line.number, cells[at] == "fprop", layer, op, parameters[:80], cells[-1][:120])
        )
