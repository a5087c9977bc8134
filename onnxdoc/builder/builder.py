"""Builds and runs engines with the installed TensorRT."""

import pickle
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from onnxdoc import protos
from onnxdoc.analysis.index import Index
from onnxdoc.analysis.inputs import by_phase
from onnxdoc.builder.failure import Failure, failure_of, machine_fault
from onnxdoc.builder.flags import flags_for
from onnxdoc.builder.process import Transcript, run_worker
from onnxdoc.errors import InputError
from onnxdoc.files.sniff import HEAD_BYTES, engine_start
from onnxdoc.graph.index import Value
from onnxdoc.graph.profile import Profile, Range
from onnxdoc.limits import DEFAULT_TIMEOUT
from onnxdoc.progress import Progress, silent
from onnxdoc.replay.evaluator import Result
from onnxdoc.target.catalog import nearest_target
from onnxdoc.target.installed import Installed
from onnxdoc.target.target import PluginKey, parse_version
from onnxdoc.text import dims_text, first_line
from onnxdoc.verification.replay import ReplayError, Request
from onnxdoc.verification.runtime.adapter import Tensors

_TYPE_NAMES = {"FLOAT": "float32", "HALF": "float16", "BF16": "bfloat16"}
_COMPARABLE_TYPES = {*_TYPE_NAMES.values(), "int8", "uint8", "int32", "int64", "bool"}


class BuilderUnavailableError(Exception):
    """TensorRT is installed, but cannot be used here."""


class EngineError(Exception):
    """An engine could not be loaded or run."""


@dataclass(frozen=True)
class Built:
    engine: Path | None = None
    failure: Failure | None = None
    assumed: Profile = field(default_factory=dict)
    """The values used for shape inputs that the profile left out."""


@dataclass(frozen=True)
class Builder:
    installed: Installed
    folder: Path
    """An empty scratch folder, which holds the engine afterwards."""
    timeout: float = DEFAULT_TIMEOUT
    progress: Progress = silent
    libraries: Sequence[Path] = ()
    """The user's plugin libraries."""

    @property
    def _classic_version(self) -> tuple[int, ...]:
        return (11,) if self.installed.is_rtx else parse_version(self.installed.version)

    @property
    def takes_precision_flags(self) -> bool:
        return self._classic_version < (11,)

    def build(
        self,
        path: Path,
        index: Index,
        profile: Profile,
        workspace_mib: int | None = None,
        precision: str = "fp32",
        fp32_layers: Sequence[str] = (),
        parse_only: bool = False,
    ) -> Built:
        flags = flags_for(index, nearest_target(self.installed), precision, fp32_layers)
        transcript = self._work(
            "Building",
            task="build",
            model=str(path.absolute()),
            parse_only=parse_only,
            profiles=by_phase(index, profile),
            workspace=workspace_mib and workspace_mib << 20,
            **asdict(flags),
        )
        assumed = {e["name"]: Range(*map(tuple, e["sizes"])) for e in transcript.of("assumed")}
        if parse_only and transcript.of("output"):
            return Built()
        if not transcript.of("built"):
            return Built(
                None, failure_of(transcript, workspace_mib, nearest_target(self.installed)), assumed
            )
        parsed = {event["name"]: event for event in transcript.of("output")}
        for value in index.outputs:
            if misreading := self._misreading(value, parsed.get(value.name)):
                advice = "TensorRT reads a node differently from ONNX; do not trust this engine."
                return Built(None, Failure("output-mismatch", misreading, advice), assumed)
        return Built(self.folder / "engine", None, assumed)

    def _misreading(self, value: Value, parsed: dict[str, Any] | None) -> str | None:
        if parsed is None:
            return f"drops the output '{value.name}'"
        shape = [None if size < 0 else size for size in parsed["shape"]]
        recorded = protos.static(value.declared_shape)
        # Inference is sometimes off for old opsets; an exporter's measured shape settles it.
        if not protos.fits(value.shape, shape) and not (recorded and protos.fits(recorded, shape)):
            return (
                f"makes the output '{value.name}' {dims_text(shape)}, "
                f"where ONNX gives {dims_text(value.shape)}"
            )
        narrowed = {"float64": "float32"} | (
            {"int64": "int32"} if self._classic_version < (9,) else {}
        )
        wanted = narrowed.get(str(value.dtype), str(value.dtype))
        actual = _TYPE_NAMES.get(parsed["dtype"], parsed["dtype"].lower())
        if wanted != actual and wanted in _COMPARABLE_TYPES:
            return f"makes the output '{value.name}' {actual}, where ONNX gives {value.dtype}"
        return None

    def _with_engine(self, engine: Path, **request: Any) -> Transcript:
        with engine.open("rb") as stream:
            start = engine_start(stream.read(HEAD_BYTES)) or 0
        request |= {"engine": str(engine.absolute()), "start": start}
        transcript = self._work("Running the engine", **request)
        if reason := transcript.abrupt_end or next(iter(transcript.messages("exception")), None):
            raise EngineError(first_line(reason))
        return transcript

    def profile_of(self, engine: Path) -> Profile:
        """The engine's first profile, for the inputs that have a range."""
        events = self._with_engine(engine, task="profile").of("range")
        return {event["name"]: Range(*map(tuple, event["sizes"])) for event in events}

    def run(self, engine: Path, samples: Sequence[Tensors]) -> list[Tensors]:
        names = list(samples[0])
        for number, sample in enumerate(samples):
            np.savez(self.folder / f"inputs-{number}.npz", *(sample[name] for name in names))
        transcript = self._with_engine(engine, task="run", inputs=names, samples=len(samples))
        results = []
        for number, event in enumerate(transcript.of("ran")):
            with np.load(self.folder / f"outputs-{number}.npz") as stored:
                results.append(dict(zip(event["outputs"], stored.values(), strict=True)))
        return results

    def replay(self, path: Path, runs: Sequence[Request], is_wide: bool) -> list[dict[str, Result]]:
        files = [self.folder / f"replay-{number}" for number in range(len(runs))]
        for file, run in zip(files, runs, strict=True):
            file.write_bytes(pickle.dumps(tuple(run)))
        request = {"model": str(path.absolute()), "samples": len(runs), "is_wide": is_wide}
        transcript = self._work("Replaying the parsed layers", task="replay", **request)
        if len(transcript.of("replayed")) < len(runs):
            reasons = [
                transcript.abrupt_end,
                *transcript.messages("exception"),
                "it does not parse",
            ]
            raise ReplayError(first_line(next(filter(None, reasons))))
        return [pickle.loads(file.read_bytes()) for file in files]

    def plugins(self) -> tuple[frozenset[PluginKey], frozenset[PluginKey]] | None:
        """The registry before and after the libraries are loaded, if TensorRT can say."""
        try:
            lists = self._work("Listing plugins", task="list").of("plugins")
        except BuilderUnavailableError:
            return None
        keys = [frozenset(PluginKey(*key) for key in event["keys"]) for event in lists]
        return (keys[0], keys[1]) if len(keys) == 2 else None

    def _work(self, activity: str, **request: Any) -> Transcript:
        if self._classic_version < (8, 5):
            raise BuilderUnavailableError("Polygraphy drives only 8.5 and later")
        headline = f"{activity} with {self.installed.title}"
        self.progress(headline)
        request |= {"module": self.installed.module, "libraries": list(map(str, self.libraries))}
        transcript = run_worker(
            request, self.folder, self.timeout, lambda step: self.progress(f"{headline}: {step}")
        )
        if fault := machine_fault(transcript, counts_memory=request["task"] != "replay"):
            raise InputError(f"{activity} failed through this machine, not the model: {fault}.")
        if len(transcript.of("loading")) > len(transcript.of("loaded")):
            reason = transcript.abrupt_end or first_line(transcript.messages("exception")[0])
            path = transcript.messages("loading")[-1]
            raise InputError(f"The plugin library {path} cannot be loaded: {reason}.")
        if reasons := transcript.messages("unavailable"):
            raise BuilderUnavailableError(first_line(reasons[0]))
        return transcript
