"""Lets the words in and around a message say which of its cures comes first."""

import re
from collections.abc import Iterable
from dataclasses import replace

from onnxdoc.diagnosis.log import Log, Sighting
from onnxdoc.diagnosis.signature import Clue, Reading


def _fits(clue: Clue, sighting: Sighting, log: Log) -> bool:
    lines = [sighting.text]
    if clue.is_nearby:
        lines += [*sighting.earlier, *sighting.after, log.facts.command or ""]
    return any(re.search(clue.pattern, line) for line in lines)


def narrowed(reading: Reading, sighting: Sighting, log: Log, clues: Iterable[Clue]) -> Reading:
    """The usual advice stays after that of the first clue that fits, as a clue may mislead."""
    own = (each for each in clues if reading.id in each.ids.split())
    clue = next((each for each in own if _fits(each, sighting, log)), None)
    if clue is None:
        return reading
    return replace(reading, help=f"{clue.help} Otherwise: {reading.help}")
