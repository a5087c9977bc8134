"""Chooses, among the errors that stand in a log, those that caused its failure."""

import re

from onnxdoc.diagnosis.log import Sighting, Stage
from onnxdoc.diagnosis.signature import Fault, Reading, Role
from onnxdoc.logs.scanner import UNKNOWN_ERROR
from onnxdoc.logs.wording import is_of_the_field

TENSORRT_MARKS = re.compile(r"\[TRT\]|Error Code \d|\[[EWF!]\] ")
_SAME_BURST = 3
_SAME_FAILURE = 20  # lines within which a symptom and a known cause are one event


def is_vague(sighting: Sighting) -> bool:
    return sighting.signature is UNKNOWN_ERROR or sighting.signature.is_symptom


def _true_causes(standing: list[tuple[Sighting, Reading]]) -> list[Sighting]:
    """Those that name a fault, and the first that does not if it comes well before them."""
    known = [each for each, _ in standing if not is_vague(each)]
    known = [each for each in known if not each.is_mild] or known
    vague = [(each, reading) for each, reading in standing if is_vague(each)]
    # An error of which nothing can be said may be the noise of any library.
    telling = [
        each
        for each, reading in vague
        if reading.id != UNKNOWN_ERROR.id or TENSORRT_MARKS.search(each.text)
    ]
    if not telling:
        likelier = [each for each, _ in vague if is_of_the_field(each.text)]
        return known or (likelier or [each for each, _ in vague])[:1]
    first = telling[0]
    burst = [each for each in telling if each.lines[0] <= first.lines[0] + _SAME_BURST]
    read = [each for each, reading in vague if reading.id != UNKNOWN_ERROR.id]
    first = min(burst, key=lambda s: (not s.signature.is_symptom, not any(s is e for e in read)))
    reach = _SAME_FAILURE if first.signature.is_symptom else _SAME_BURST
    # A warning about the model does not explain an error of the machine.
    is_of_machine = any(s is first and r.fault is Fault.MACHINE for s, r in vague)
    unrelated = [s for s, r in standing if is_of_machine and r.fault is Fault.MODEL]
    # A program that gives up frees its objects in any order.
    if all(each.signature.stage is Stage.EXIT and each.lines[0] > first.lines[0] for each in known):
        return [first]
    if all(
        each.is_mild
        and (each.last_line < first.lines[0] - _SAME_FAILURE or any(each is s for s in unrelated))
        for each in known
    ):
        return [first]
    return [first] * (first.lines[0] < known[0].lines[0] - reach) + known


def _unless_rebuilt(standing: list[tuple[Sighting, Reading]]) -> list[tuple[Sighting, Reading]]:
    """A program that cannot load its cached engine builds one, and fails only if that does."""
    building = (Stage.PARSE, Stage.BUILD)
    last = max(
        (s.lines[0] for s, r in standing if r.stage in building and not s.is_mild), default=0
    )
    return [(s, r) for s, r in standing if not (r.fault is Fault.ENGINE and s.last_line < last)]


def sums_up(sighting: Sighting, reading: Reading) -> bool:
    """Whether it is a closing line, listed or not, that says what has failed."""
    signature = sighting.signature
    is_closing = signature is UNKNOWN_ERROR or signature.role is Role.CONSEQUENCE
    return is_closing and reading.role is Role.CONSEQUENCE and bool(reading.help)


def _unless_summed_up(
    causes: list[Sighting], read: list[tuple[Sighting, Reading]]
) -> list[Sighting]:
    """A closing line that says where the run failed tells more than an unreadable error.

    One that comes just before it, or is TensorRT's own, may still be the reason.
    """
    closing = [(s, r) for s, r in read if r.role is Role.CONSEQUENCE]
    summed = next((s.lines[0] for s, r in closing if sums_up(s, r)), None)
    if summed is None:
        return causes
    start = closing[0][0].lines[0]
    unread = [s for s, r in read if r.id == UNKNOWN_ERROR.id]
    # C++ announces that it terminates before it says why.
    unread = [s for s in unread if not ("what():" in s.text and s.lines[0] < summed)]
    noise = [s for s in unread if s.lines[0] > start or _is_far_noise(s, start)]
    return [each for each in causes if not any(each is other for other in noise)]


def _is_far_noise(sighting: Sighting, line: int) -> bool:
    is_ours = TENSORRT_MARKS.search(sighting.text) or is_of_the_field(sighting.text)
    return not is_ours and sighting.last_line < line - _SAME_BURST


def chosen_causes(
    standing: list[tuple[Sighting, Reading]], read: list[tuple[Sighting, Reading]]
) -> list[Sighting]:
    return _unless_summed_up(_true_causes(_unless_rebuilt(standing)), read)
