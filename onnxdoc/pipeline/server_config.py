"""Checks a server's config against a model, and the model at the config's sizes and precision."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from onnxdoc.analysis.index import Index
from onnxdoc.analysis.inputs import dynamic_inputs, profile_flags, range_of, required_sizes
from onnxdoc.config.options import Options
from onnxdoc.config.settings import Settings
from onnxdoc.deployment.config import ServerConfig
from onnxdoc.diagnosis.context import Context
from onnxdoc.diagnosis.diagnose import diagnose, diagnose_config
from onnxdoc.diagnosis.finding import Finding
from onnxdoc.files.calibration import read_cache
from onnxdoc.files.reader import ModelSource
from onnxdoc.graph.profile import Profile
from onnxdoc.pipeline.reading import read_index, with_registry
from onnxdoc.target.catalog import TARGETS, resolve_target
from onnxdoc.target.installed import installed_builders
from onnxdoc.target.platforms import ALIASES
from onnxdoc.target.target import Target
from onnxdoc.verification.samples.user_inputs import read_samples


def target_for(server: str, target: Target, written_for: str | None = None) -> Target:
    """If nobody named one: the config's own, an installed classic TensorRT, or the server's newest."""
    if not target.origin.endswith("is installed"):
        return target
    if written_for in TARGETS:
        found = replace(TARGETS[written_for], origin="the config was written for it")
    elif any(not each.is_rtx for each in installed_builders()[:1]):
        return target
    else:
        releases = (name for name in ALIASES if re.fullmatch(rf"{server}-[\d.]+", name))
        newest = max(releases, key=lambda name: [*map(int, re.findall(r"\d+", name))])
        found = replace(resolve_target(newest), origin=f"the default: {newest}")
    return replace(found, libraries=target.libraries, assumed=target.assumed)


@dataclass
class ConfigChecker:
    config: ServerConfig
    model: ModelSource | None
    settings: Settings
    options: Options
    flags: list[str] = field(default_factory=list)
    """Those that tell `fix` what the config says."""
    _index: Index | None = None

    def run(self, target: Target) -> list[Finding]:
        settings, rules = self.settings, self.settings.selection.rules
        if self.model is None:
            config = replace(self.config, target=target)
            return [each.detached() for each in diagnose_config(config, rules, Context(target))]
        if self._index is None or self._index.model.proto.functions:
            self._index = read_index(self.model, target)
        index = self._index
        config = replace(self.config, model=index, target=target)
        given, guessed = settings.profile(index, read_samples(self.options.inputs, index))
        precision = self.options.precision or config.precision or settings.precision
        context = Context(with_registry(target, index), given, precision, guessed_axes=guessed)
        findings = diagnose_config(config, rules, context)
        if config.uses_tensorrt:
            findings += diagnose(index, rules, self._as_served(config, index, context))
        return [each.detached() for each in findings]

    def _as_served(self, config: ServerConfig, index: Index, context: Context) -> Context:
        own = {
            name: r for name, r in _profile(config, index).items() if name not in context.profile
        }
        self.flags = profile_flags(index, own)
        if not self.options.precision and context.precision != "fp32":
            self.flags += ["--precision", context.precision]
        requests, cache = dict(self.settings.requests), config.calibration_cache
        # TensorRT ignores a cache if the graph has scales of its own.
        is_read = context.precision == "int8" and not index.nodes_of("DequantizeLinear")
        if cache and is_read and not requests:
            requests["calibration_cache"] = read_cache(cache)
            self.flags += ["--calibration-cache", str(cache)]
        return replace(context, profile=own | context.profile, requests=requests)


def _profile(config: ServerConfig, index: Index) -> Profile:
    """For the inputs of which the config settles every size."""
    required = {axis: (size, size, size) for axis, size in required_sizes(index).items()}
    ranges = required | config.axis_ranges()
    return {
        value.name: range_of(value, ranges)
        for value in dynamic_inputs(index)
        if all(isinstance(dim, int) or dim in ranges for dim in value.shape or ())
    }


def open_config(path: Path, model: ModelSource | None) -> tuple[ServerConfig, ModelSource | None]:
    """With the model to compare it with."""
    from onnxdoc.deployment.reader import read_config

    config = replace(read_config(path), is_model_given=model is not None)
    if not config.uses_onnx:
        return config, None
    return config, config.named_model() if model is None else model
