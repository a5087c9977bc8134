"""Reads the layer profile that trtexec exports."""

import json
import re
from collections import Counter
from contextlib import suppress

from onnxdoc.logs.wording import shortened

_JSON_ENTRY = re.compile(
    r'"name" ?: ?"([^\n]{0,4000}?)", ?"timeMs" ?: ?([\d.]{1,20}(?:e[-+]\d\d)?)'
)


def exported_times(text: str) -> Counter[str]:
    """The file that `--exportProfile` writes. trtexec does not escape the names in it."""
    entries = _JSON_ENTRY.findall(text)
    with suppress(ValueError, TypeError, KeyError, RecursionError):
        entries = [(each["name"], each["timeMs"]) for each in json.loads(text) if "timeMs" in each]
    times: Counter[str] = Counter()
    for name, time in entries:
        with suppress(ValueError, TypeError, OverflowError):
            times[shortened(str(name))] += round(float(time) * 1000)
    return times
