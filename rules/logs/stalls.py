"""Notices a log that ends where builds are known to stall."""

from collections.abc import Iterator

from onnxdoc.kit import Log, Reading, Role


def _in_fused_region(log: Log) -> Iterator[Reading]:
    line = log.fact_lines.get("fused_timing")
    if line and log.passed is None:
        yield Reading(
            "The log ends while a fused region is compiled, which prints nothing and can take "
            "hours for a large one.",
            "If the process still uses the CPU or the GPU, wait, and keep a timing cache. To "
            "shorten it, use static shapes or --builderOptimizationLevel=2. If it is gone, see "
            "whether the host ran out of memory.",
            Role.RISK,
            "build-stalled",
            lines=[line],
        )


LOG_CHECKS = [_in_fused_region]
