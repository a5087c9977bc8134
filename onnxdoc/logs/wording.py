"""Tells a line's level, and its message from the prefixes around it."""

import re
from functools import cache

_ERROR = re.compile(
    r"\[(?:E|F|!|(?i:error|fatal|critical))\]|\[E:onnxruntime|\bERROR\b(?:\]| {0,9}:| from "
    r"| +nvinfer| - | \[)"
    r"|\bError(?: Code:? ?|\[)\d|(?:^|\s)[EF]\d{4} \d\d:|: [EF] tensorflow/|\[ONNXRuntimeError\]"
    r"|(?:^|[\s.])[A-Z][A-Za-z]{0,40}(?:Error|Exception)(?::|$)|^Exception: "
    r"|\bAssertion\b[^\n]{0,300}?failed|#assertion"
    r"|\): [A-Z]{3,20}_[A-Z_]{2,30}: |\bUNAVAILABLE: |Parameter check failed|what ?\(\) ?: |\) - \w+ Error in "
    r"|\b(?i:cuda (?:failure|error)):|^(?:[Ee]rror|E): |\b[Ff]atal error\b|[\d)]: error(?: [A-Z]+\d+)?: "
    r"|\bINTERNAL_ERROR: |\bCMake Error\b|\bDCHECK\(|\bexport failure\b"
    r"|\b(?:Internal|API Usage|Shape) Error \(|(?:^|\): )Assertion [`']|\bAssertion Error in "
    r"|\berror: #error|\bnvcc fatal\b|^Python exception: |^Error (?:during|while) [\w ]{1,40}: "
)
_WARNING = re.compile(
    r"\[(?:W|(?i:warning|warn))\]|\[W:onnxruntime|\bWARN(?:ING)?\b(?:\]|:| +nvinfer| - )"
    r"|(?:^|\s)W\d{4} \d\d:|: W tensorflow/|^Warning: |:\d+: \w{1,40}Warning: "
)
_CALM = re.compile(
    r"\[(?:I|V|(?i:info|verbose|debug))\]|\b(?:INFO|VERBOSE|DEBUG)(?::| - )|(?:^|\s)I\d{4} \d\d:"
    r"|: I tensorflow/"
)
# A program that logs the output of another puts its own level first.
_RELAYED = re.compile(
    r"(?:[\w.]{1,40}:| ){0,3}(?:\[[\d/:-]{8,20}\] ?)?(?:\[(?:TRT|TensorRT)\] )?(?:\[[EF]\]|ERROR: )"
)
_PASSED_ON = re.compile(r": Error Code |TensorRT: export failure")
LEVEL_WORDS = frozenset(
    b"e f w error fatal critical warn warning assertion exception unavailable failed failure what"
    b" unsupported invalid".split()
)

_TAG = re.compile(
    r"\[(?:[EFWIV!]|TRT|TensorRT|GIE|ERROR|WARNING|INFO|VERBOSE|error|warning)\]:? *(?:(?:ERROR"
    r"|WARNING): *)?"
    r"|[EWI]\d{4} [\d:.]{8,15} +\d+ [\w.]+:\d+\] | - (?:ERROR|WARNING) - | ERROR {1,9}: |\[UID = \d+\]: "
    r"|ERROR: ?\[?[Tt]orch[-_][^\]:]{0,60}(?:\] - |:)"
)
_TAG_REACH = 400
_NOISE = re.compile(
    r"^(?:Error\[\d+\]: |\d+: |(?:INTERNAL )?ERROR: |\[\d\d?\] |\[[\w./]{1,80}\.(?:[ch]pp|cu"
    r"|h)::[^\]]{0,200}\] "
    r"|[\w./]{1,80}\.[ch]pp(?::\w{0,80}){1,4}:? |\w{1,40}::\w{1,60}: |\w{1,40}: (?=Error Code)|what\(\): "
    r"|Error Code:? \d+: |In node -?\d+ .{0,400}?[A-Z]_[A-Z_]{2,30}: |Assertion failed: )"
)
# Whatever a program's own logger puts before one of these is left out.
_MESSAGE_START = re.compile(
    r"Error Code:? \d+: |In node -?\d|(?<![\w.])[A-Z]\w{0,40}(?:Error|Exception): |(?<=ERROR\] )"
    r"|(?<=\] : \d : )"
    r"|(?<=Exception during initialization: )|(?<=: )Assertion [`'](?!0')"
)
_OLD_FORM = re.compile(r"^\S{1,200} \(\d+\) - [\w ]{1,20} Error in \S{1,80} \d+ \(([^)].*?)\)?$")
_CATEGORY = re.compile(r"^[A-Z][\w ]{2,24} \((.*?)\)?$")
_SOURCE_PLACE = re.compile(
    r" ?In [\w()~]{1,80} at \S{1,200}:\d+|(?<=check failed) at: \S{1,200}(?=,)"
)
# A failed condition, and then the sentence that says the same.
_CONDITION = re.compile(
    r'^.{0,600}&& "([^"]{12,600})"\)?$'
    r'|^(?=.{0,300}(?:[=<>]=|[!<>] ?\w|\(\))).{1,400}?[\w)\]"]: ([A-Z]\w* [^=]{12}.*)$'
)
_SHOWN = 300
_OF_THE_FIELD = re.compile(
    r"tensor_?rt|(?<![a-z])trt(?![a-z])|trtexec|nvinfer|onnx|cuda|cudla|cudnn|cublas|myelin"
    r"|deepstream|triton"
    r"|(?<![a-z])(?:dla|gpu|engine|bindings?|tactics?|plugins?|int8|fp16)(?![a-z])|optimization profile"
    r"|\btensors?\b|\bdimensions?\b|nbdims|unnamed layer|parameter check failed|\) - [\w ]{1,20} error in"
    r"|error code:? \d+: |\bI[A-Z]\w{2,30}(?:Layer\b|::)"
    r"|torch\.size|dims\b|internal error \(|\bassertion (?:[`']|failed)|calib|\byolo|\bjetson"
    r"|\.cpp::|libnv|serializednetwork|#assertion|assertion error in|(?-i:TRT)|\btorch|network\.|_gie\b|trtorch"
    r"|torch2trt|polygraphy|mmdeploy|nvidia"
    r"|\bnv(?:cc|ml|rtc|ds\w*)\b"
    r"|\binference\b|\.cu\b",
    re.IGNORECASE,
)
_COMPLAINT = re.compile(
    r"\b(?:fail(?:s|ed|ure)?|errors?|cannot|can ?not|can't|could ?not|couldn't|unable|must|invalid"
    r"|unsupported|missing|mismatch\w*|incompatible|exceeds?|not (?:supported|found|allowed|match)"
    r"|is wrong|only supports?|doesn't|does not|no such|denied|not (?:\w+ )?(?:specified|registered|implemented"
    r"|available|valid|set)|throw)\b",
    re.IGNORECASE,
)
_GOES_ON = re.compile(
    r"warning|fall(?:ing|s)? ?back|deprecated|\bmay\b|\bmight\b|ignor|skipp|attempting|instead|retrying"
    r"|\b(?:re)?(?:building|creating|generating)(?: (?:it|one|a new)\b|[\w ]{0,30}\.\.\.)"
    r"|\bwill (?:be )?(?:re)?(?:buil|creat|generat|use)"
    r"|\b(?:abs(?:olute)?|rel(?:ative)?|mean|max(?:imum)?|squared|top-?\d) errors?\b"
    r"|\berrors?(?: rate| count)? ?[:=] ?0\b"
    r"|\bno errors?\b|^-- |^Gtk-|\b0 (?:errors?|failed)|^\d+\s+\S+: no such|^\s*(?:File \"|raise |assert )",
    re.IGNORECASE,
)
_GIVES_UP = re.compile(r"\b(?:fail(?:ed|ure)|cannot|could not|unable|throw|error!)", re.IGNORECASE)
_PROGRESS = re.compile(
    r"^\W*(?:(?:re)?building|creating|generating|downloading|converting|exporting|starting|done"
    r"|completed|finished|saved)\b|\bsuccess",
    re.IGNORECASE,
)
# A listing, as Jupyter, rich and compilers print around a line, or a statement that logs.
_CODE = re.compile(
    r"[\s\u2502\u2771]{0,20}(?:-+> {0,9})?\d{1,5}[\s|\u2502]{1,80}(?:raise |assert |#|//|throw |if |return )"
    r"|[\s\d|\u2502\u2771>-]{0,80}(?:print\w?\(|(?:self\.)?\w{0,9}(?i:log(?:ger"
    r"|ging)?)\.\w{3,9}\(|std::c(?:out|err) <<|f\")"
)
_IDENTIFIER = re.compile(
    r"(?!\d|.*(?i:error|assert))(?=.*(?:[a-z][A-Z_]|[A-Z]{2}[a-z]{2}|\.cpp))[\w.:()]+"
)
_FAILING = re.compile(r"condition:|assert|abort|^\S+$", re.IGNORECASE)
_ASIDE = re.compile(r"\[V\] |\bVERBOSE: |[.,] (?i:trying|disabling|skipping|ignoring|proceeding) ")
_UNDERLINE = re.compile(r"[ |]{0,400}~{0,400}\^[~^ ]{0,400}$")
_DIAGNOSTIC = re.compile(
    r"\.(?:cpp|cc|cxx|cu|h|hpp|cuh)(?::\d+(?::\d+)?|\(\d+(?:,\d+)?\)) ?: "
    r"(?:fatal )?(?:error(?!: \(-\d)|note|warning)\b"
)
_RAISED = re.compile(r"(?:\w{1,60}\.){0,8}[A-Z][a-z]\w{1,60}(?:: |$)")
_FRAGMENT_LINES = 6


def level_of(line: str) -> str:
    """'error', 'warning' or ''. The level that a logger gave counts for more than the words."""
    error, other = _ERROR.search(line), _WARNING.search(line) or _CALM.search(line)
    # Some programs pass TensorRT's errors on to their own log at a lower level.
    is_passed_on = " ERROR] " in line or (other and other.re is _CALM and _PASSED_ON.search(line))
    if error and other and other.re is _CALM and _RELAYED.match(line, other.end()):
        return level_of(line[other.end() :])
    if other and not is_passed_on and (error is None or other.start() < error.start()):
        return "warning" if other.re is _WARNING else ""
    return "error" if error else ""


def is_of_the_field(text: str) -> bool:
    """Whether it has a word that belongs to TensorRT, CUDA or their tools."""
    return bool(_OF_THE_FIELD.search(text))


def unmarked_errors(text: str) -> frozenset[str]:
    """The lines with no level that read as errors, in a short log that marks none."""
    lines = [line for line in text.split("\n") if line.strip()]
    if not is_of_the_field(text) or any(
        level_of(line) == "error" or "&&&&" in line for line in lines
    ):
        return frozenset()
    bare = [line for line in lines[-_FRAGMENT_LINES:] if not (level_of(line) or is_calm(line))]
    # A program that reports progress after a complaint has got past it.
    if _PROGRESS.search(lines[-1]) and not _COMPLAINT.search(lines[-1]):
        return frozenset()
    # A whole log is full of other programs' chatter, so only a failure that ends it counts.
    if bare != lines:
        bare = [line for line in bare[-1:] if line == lines[-1] and _GIVES_UP.search(line)]
    return frozenset(filter(complains, bare))


def complains(line: str) -> bool:
    """Whether it tells of something wrong, and not of a way round it."""
    return bool(_COMPLAINT.search(line) and not _GOES_ON.search(line))


def is_aside(line: str) -> bool:
    """Whether a line below the level of an error is only a detail, or names what is done instead."""
    return bool(_ASIDE.search(line))


def is_code(line: str) -> bool:
    return bool(_CODE.match(line))


def is_underline(line: str) -> bool:
    """As compilers and Python print under the code that they quote."""
    return bool(_UNDERLINE.match(line))


def is_diagnostic(line: str) -> bool:
    """Whether it is a compiler's, about a line of C++."""
    return bool(_DIAGNOSTIC.search(line))


def is_raised(line: str) -> bool:
    """Whether it has the form of a traceback's last line."""
    return bool(_RAISED.match(line))


@cache
def is_identifier(phrase: str) -> bool:
    return bool(_IDENTIFIER.fullmatch(phrase))


def tells_of_failure(line: str) -> bool:
    return bool(_FAILING.search(line) or _COMPLAINT.search(line))


def is_calm(line: str) -> bool:
    """Whether a line that is no error or warning is marked as information."""
    return bool(_CALM.search(line))


def unprefixed(line: str) -> str:
    """Without timestamps, container names and level tags."""
    tags = list(_TAG.finditer(line, 0, _TAG_REACH))
    return line[tags[-1].end() :].strip() if tags else line.strip()


def gist(line: str) -> str:
    """The message alone, without source locations and error codes."""
    text = _SOURCE_PLACE.sub("", unprefixed(line))
    if start := _MESSAGE_START.search(text, 0, _TAG_REACH):
        text = text[start.start() :]
    text = _OLD_FORM.sub(r"\1", text)
    had_code = "Error Code" in text
    while noise := _NOISE.match(text):
        text = text[noise.end() :]
    if had_code:
        text = _CATEGORY.sub(r"\1", text)
    if "Assertion failed: " in line or "&&" in text or not had_code:
        text = _CONDITION.sub(lambda found: found[1] or found[2], text)
    return shortened(text.strip().rstrip(".?!\u3002"))


def shortened(text: str) -> str:
    return text if len(text) <= _SHOWN else f"{text[: _SHOWN - 3]}..."
