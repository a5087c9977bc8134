"""Takes an error line apart. TensorRT, its parser and Python each have a fixed form for one."""

import re
from dataclasses import dataclass

from onnxdoc.logs.wording import gist

_REACH = 2000
_CODED = re.compile(r"Error Code:? (\d{1,2})(?:: | ?(?=\())(?:([A-Z][\w ]{1,30}?) ?\()?")
_BARE_CODE = re.compile(r"(?:\[(?:E|TRT)\]:?|ERROR {0,9}:) +(\d{1,2}): |Error\[(\d{1,2})\]")
_CALL = re.compile(r"\b((?:I[A-Z]\w{2,40}::)?\w{3,60}): (?:\d+: )?Error Code")
_PLACES = [
    re.compile(pattern)
    for pattern in (
        r"\[([\w./]{1,80}\.(?:cpp|cu|h|hpp))::([^\]]{1,200}?)::\d+\]",
        r"Parameter check failed at: ([\w./\\]{1,120})::([\w:~]{1,120})::\d+",
        r"([\w./]{1,120}) \(\d+\) - [\w ]{1,20} Error in ([\w~<>:]{1,80})",
        r"Error thrown at ([\w./]{1,120}):\d+()",
        r"([\w./]{1,120}):\d+: ([^(]{1,300})(?:\(.{0,300}?)?: Assertion",
        r"\[([\w./]{1,80}\.(?:cpp|cu|h|hpp))::([\w:~]{0,200})",  # cut short
    )
]
_LATE_PLACE = re.compile(r" In ([\w()~]{1,80}) at (\S{1,200}):\d+")
_OLD_KIND = re.compile(r"\(\d+\) - ([\w ]{1,20}) Error in")
_BARE_KIND = re.compile(
    r"\b(Internal Error|API Usage Error|Shape Error|Myelin|Cuda Runtime|Cuda Driver) \("
)
_STATUS = re.compile(r"\((\w{1,60})\): ([A-Z]{3,20}_[A-Z_]{2,30}): ")
_EXCEPTION = re.compile(
    r"(?:^|\s)((?:\w{1,60}\.){0,6}[A-Z]\w{0,40}(?:Error|Exception)"
    r"|^(?:(?:[a-z_]\w{0,60}\.){1,8}[A-Z][a-z]\w{0,60}|Exception|StopIteration))(?::|$)"
)
_CONDITION = re.compile(
    r"condition: (.{1,300}?)(?:\.\s|\.?\s?\)?$)|[Aa]ssertion (?!failed)(.{1,300}?) failed"
)
_LAYER = re.compile(
    r"^(?:I\w{2,30}Layer '?)?(\(Unnamed Layer\*? \d+\) \[[\w ]+\]|[^\s:]*[/_\d][^\s:']*)'?: ?(?=[A-Za-z])"
)


@dataclass(frozen=True)
class ErrorParts:
    """What the line does not give is empty."""

    reason: str
    call: str = ""
    """The method of the API that failed, such as IBuilder::buildSerializedNetwork."""
    code: int | None = None
    kind: str = ""
    """The class of the error, such as 'API Usage Error', or the parser's status."""
    source: str = ""
    """The file in which it arose."""
    function: str = ""
    condition: str = ""
    layer: str = ""
    exception: str = ""


def parts_of(line: str) -> ErrorParts:
    line = line[:_REACH]
    coded, status, reason = _CODED.search(line), _STATUS.search(line), gist(line)
    source, function = "", status[1] if status else ""
    if place := next(filter(None, (each.search(line) for each in _PLACES)), None):
        source, function = place.groups()
    elif place := _LATE_PLACE.search(line):
        function, source = place.groups()
    bare = _BARE_CODE.search(line)
    number = coded[1] if coded else bare and (bare[1] or bare[2])
    condition = _CONDITION.search(_LATE_PLACE.sub("", line))
    layer = _LAYER.match(reason) if coded or status or "[" in line else None
    return ErrorParts(
        reason,
        call=_first(_CALL, line),
        code=int(number) if number else None,
        kind=(coded and coded[2])
        or (status and status[2])
        or _first(_OLD_KIND, line)
        or _first(_BARE_KIND, line),
        source=source,
        function=function,
        condition=(condition[1] or condition[2]) if condition else "",
        layer=layer[1] if layer and not layer[1].isupper() else "",
        exception=_first(_EXCEPTION, line),
    )


def _first(pattern: re.Pattern[str], line: str) -> str:
    found = pattern.search(line)
    return found[1] if found else ""
