"""Tells a line's level, and its message from the prefixes around it."""

import re

_ERROR = re.compile(
    r"\[(?:E|F|!|ERROR|FATAL)\]|\[E:onnxruntime|\bERROR\b(?:\]|:| from | +nvinfer)|\bError(?: Code:? ?|\[)\d"
    r"|(?:^|[\s.])[A-Z][A-Za-z]{0,40}(?:Error|Exception)(?::|$)|\bAssertion\b[^\n]{0,300}?failed|#assertion"
)
_WARNING = re.compile(r"\[(?:W|WARNING|WARN)\]|\[W:onnxruntime|\bWARN(?:ING)?\b(?:\]|:| +nvinfer)")
_CALM = re.compile(r"\[(?:I|V|INFO|VERBOSE)\]")
LEVEL_WORDS = frozenset(b"e f w error fatal warn warning assertion exception".split())

_TAG = re.compile(
    r"\[(?:[EFWIV!]|TRT|TensorRT|GIE|ERROR|WARNING|INFO|VERBOSE)\]:? *(?:(?:ERROR|WARNING): *)?"
)
_NOISE = re.compile(
    r"^(?:Error\[\d+\]: |\d+: |ERROR: |\[\d\] |\[?[\w./]{1,80}\.[ch]pp(?::\w{0,80}){1,4}\]?:? "
    r"|\w{1,40}::\w{1,60}: "
    r"|Error Code:? \d+: |In node -?\d+ .{0,400}?[A-Z]_[A-Z_]{2,30}: |Assertion failed: )"
)
_CATEGORY = re.compile(r"^[A-Z][\w ]{2,24} \((.*?)\)?$")
_SOURCE_PLACE = re.compile(r" ?In [\w()]{1,80} at /\S{1,200}:\d+")
_CONDITION = re.compile(r'^[^"]{0,600}&& "([^"]{1,600})"\)?$')
_SHOWN = 300


def level_of(line: str) -> str:
    """'error', 'warning' or ''. The level that a logger gave counts for more than the words."""
    error, other = _ERROR.search(line), _WARNING.search(line) or _CALM.search(line)
    if other and (error is None or other.start() < error.start()):
        return "warning" if other.re is _WARNING else ""
    return "error" if error else ""


def unprefixed(line: str) -> str:
    """Without timestamps, container names and level tags."""
    tags = list(_TAG.finditer(line, 0, 200))
    return line[tags[-1].end() :].strip() if tags else line.strip()


def gist(line: str) -> str:
    """The message alone, without source locations and error codes."""
    text = _SOURCE_PLACE.sub("", unprefixed(line))
    had_code = "Error Code" in text
    while noise := _NOISE.match(text):
        text = text[noise.end() :]
    if had_code:
        text = _CATEGORY.sub(r"\1", text)
    return shortened(_CONDITION.sub(r"\1", text).strip().rstrip(".?!"))


def shortened(text: str) -> str:
    return text if len(text) <= _SHOWN else f"{text[: _SHOWN - 3]}..."
