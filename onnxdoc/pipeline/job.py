"""A model that has been read, with all that the user said about it."""

from dataclasses import dataclass, replace
from typing import Any

from onnxdoc.config.arguments import PathArg
from onnxdoc.config.calibration import require_scales
from onnxdoc.config.options import Options
from onnxdoc.config.requests import Requests
from onnxdoc.config.settings import settings_for
from onnxdoc.diagnosis.context import Context
from onnxdoc.diagnosis.diagnose import diagnose
from onnxdoc.diagnosis.discovery import Selection
from onnxdoc.diagnosis.finding import Finding
from onnxdoc.files.reader import ModelSource
from onnxdoc.pipeline.reading import open_model, with_libraries
from onnxdoc.progress import Progress
from onnxdoc.results import Gates
from onnxdoc.verification.reference import Reference
from onnxdoc.verification.samples.user_inputs import read_samples
from onnxdoc.verification.stage import Stage


@dataclass(frozen=True)
class Job:
    original: Stage
    reference: Reference
    context: Context
    selection: Selection
    gates: Gates
    progress: Progress
    cache_to_write: PathArg | None = None

    def report_of(self, command: str, *other_files: str) -> dict[str, Any]:
        """The fields that every report has."""
        files, target = [self.original.index.model.name, *other_files], self.context.target
        return {"command": command, "target": target, "files": files, "gates": self.gates}

    def unmet_requests(self, stage: Stage) -> list[Finding]:
        asked, model = {*self.context.requests, self.context.precision}, stage.index
        serving = [rule for rule in self.selection.rules if asked.intersection(rule.serves)]
        context = replace(self.context, applied=frozenset(each.rule for each in stage.applied))
        reasons = {rule: why for rule in serving if (why := rule.unmet(model, context))}
        message, advice = "A change that was asked for was not made.", "Leave the option out."
        errors = (rule.error((), message, advice, why) for rule, why in reasons.items())
        return [replace(each, file=model.model.name) for each in errors]

    def given_scales(self, stage: Stage) -> dict[str, float]:
        """A copy of a node, as in another layout, has the range of its original."""
        scales = dict(self.context.requests.get("calibration_cache", {}))
        for new, old in stage.originals.items() if scales else ():
            if old in scales:
                scales.setdefault(new, scales[old])
        return scales

    def diagnose(self, stage: Stage) -> list[Finding]:
        requests = dict(self.context.requests)
        if scales := self.given_scales(stage):
            requests["calibration_cache"] = scales
        applied = frozenset(each.rule for each in stage.applied)
        context = replace(self.context, profile=stage.profile, requests=requests, applied=applied)
        return diagnose(stage.index, self.selection.rules, context)


def open_job(model: ModelSource, options: Options, requests: Requests | None = None) -> Job:
    """With `requests`, the rules that serve them run whatever was selected."""
    settings = settings_for(model, options)
    settings = settings.with_dla() if requests else settings
    options.progress("Reading the model")
    index, target = open_model(model, with_libraries(settings.target))
    selection, asked = settings.selection, settings.requests
    if requests:
        requests = requests.completed_by(settings.stored_requests, settings.precision)
        asked = {**asked, **requests.by_name(index, settings.precision)}
        require_scales(asked, requests.write_cache, target)
        selection = selection.serving(asked, settings.precision, target)
    samples = read_samples(options.inputs, index, any_batch="dynamic_batch" in asked)
    profile, guessed = settings.profile(index, samples, "dynamic_batch" in asked)
    reference = Reference(
        index, samples, asked.get("pin", {}), options.progress, settings.tolerance
    )
    context = Context(target, profile, settings.precision, requests=asked, guessed_axes=guessed)
    return Job(
        Stage(index, profile),
        reference,
        context,
        selection,
        settings.gates,
        options.progress,
        requests.write_cache if requests else None,
    )
