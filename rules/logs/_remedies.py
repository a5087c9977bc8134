"""Makes a step out of an unlisted error's own words, where they state a demand or a limit."""

import re
from collections.abc import Sequence

from onnxdoc.kit.logs import gist

# Up to the end of a clause. Code, such as a failed condition, is no sentence.
_WORD = r"(?:[^\s.,;:()|&!]|[.,:](?=\w)){1,80}"
_WORDS = rf"{_WORD}(?: {_WORD}){{0,11}}?"
_START, _END = (
    r"(?:^|[.,;:!\]] )(?!and |or |[\[-])",
    r"(?=$|[.,;:!](?: |$)| \(| (?:but|because|since|got|so) )",
)
_MUST = r"(?:must|should|ha(?:s|ve) to|needs? to)"
# The first that fits is taken.
_STEPS = {
    rf"\b(?P<a>\w+) {_MUST} not be (?:used|set|specified) (?:when|with|if) (?P<b>{_WORDS}){_END}": (
        "Leave out {a}, or change {b}."
    ),
    rf"\bwhen (?P<c>{_WORDS}), (?P<a>{_WORDS}) {_MUST} be (?P<b>{_WORDS}){_END}": (
        "Make {a} be {b}, or drop what asks for it ({c})."
    ),
    rf"{_START}(?P<a>{_WORDS}) {_MUST} (?P<b>(?:be|have|match|equal|contain) {_WORDS}){_END}": (
        "Make {a} {b}."
    ),
    rf"{_START}must be (?P<a>{_WORDS}){_END}": "Make it {a}.",
    rf"{_START}{_MUST} (?:specify|provide|pass|set) (?P<a>{_WORDS}){_END}": "Give {a}.",
    r"missing \d required (?:positional|keyword-only) arguments?: (?P<a>.{1,100})": (
        "Pass {a} too; in an export, give every input of forward in one tuple."
    ),
    r"\b(?P<a>(?-i:[A-Z]+_[A-Z\d_]+)) (?:\w+ )?(?:is )?not (?:set|defined)": "Set {a}.",
    rf"\bonly (?:supported|available) (?P<a>(?:if|when|for|on|with|in) {_WORDS}){_END}": "Use it only {a}.",
    rf"\b(?:only supports?|supports? only) (?P<a>{_WORDS}){_END}": "Keep to {a}.",
    rf"\bonly (?P<a>{_WORDS}) (?:is|are) (?:allowed|supported)": "Keep to {a}.",
    rf"(?:does|do|did)(?: not|n't) support (?P<a>{_WORDS}){_END}": (
        "Do without {a}, or use a release that supports it."
    ),
    rf"{_START}(?P<a>{_WORDS}) (?:is|are) (?:currently )?not (?:yet )?(?:supported|allowed)": (
        "Do without {a}, or use a release that supports it."
    ),
    rf"\bexpected (?P<a>{_WORDS}),? (?:but )?(?:got|found|received) (?!false)": "Give {a}.",
    rf"{_START}(?P<a>{_WORDS}) (?:exceeds|is (?:larger|greater) than) (?P<b>{_WORDS}){_END}": (
        "Lower {a}, or raise {b}."
    ),
    rf"{_START}(?P<a>{_WORDS}) (?:is|are) required{_END}": "Provide {a}.",
    rf"(?<!\S)(?P<a>\S+) (?:is mutually exclusive|cannot be (?:used|combined)) with (?P<b>{_WORDS}){_END}": (
        "Leave out {a} or {b}."
    ),
    rf"\brequires (?!grad)(?P<a>{_WORDS}){_END}": "Provide {a}.",
}
_PATTERNS = {re.compile(pattern, re.IGNORECASE): step for pattern, step in _STEPS.items()}
# Whoever wrote the check knew its cure better than a guess from its form does.
_DEEDS = (
    "Use|Set|Call|Install|Provide|Specify|Enable|Disable|Add|Run|Update|Upgrade|Convert|Pass|Remove"
    "|Reduce|Implement|Rebuild|Recompile|Make sure|Ensure|Download|Increase|Export|Re-export|Choose"
    "|Select|Change|Re-run"
)
_INSTRUCTS = re.compile(
    rf"\b(?:please(?: explicitly)?|you (?:need to|must|should|can|might want to)) (?:{_DEEDS})\b"
    rf"|[.:;!] (?-i:{_DEEDS}|Passing) (?!failed|error|of |(?<!sure )to )\S|; (?:{_DEEDS}) |, provide \w"
    r"|(?:[.,;]|please) (?:try|consider) \w+(?:ing| to)\b|possible fix",
    re.IGNORECASE,
)


def instruction(reason: str, rest: Sequence[str]) -> str:
    """`rest` holds the further lines of the message. The result is a sentence, or empty."""
    if _INSTRUCTS.search(reason):
        return "Do as the message says."
    told = next((line for line in rest if _INSTRUCTS.search(f". {line.strip()}")), "")
    return told and f'The log goes on: "{gist(told)}".'


def _in_a_sentence(words: str) -> str:
    return words[0].lower() + words[1:] if re.match(r"[A-Z][a-z]*(?: |$)", words) else words


def demand(reason: str) -> str:
    """A sentence, or empty."""
    for pattern, step in _PATTERNS.items():
        if found := pattern.search(reason):
            words = {key: _in_a_sentence(text) for key, text in found.groupdict().items()}
            return step.format_map(words)
    return ""
