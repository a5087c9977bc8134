"""What several tables of messages share."""

import re
from collections.abc import Iterable, Mapping
from functools import partial

from onnxdoc.kit import Log, Reading, Sighting, Signature
from onnxdoc.kit.logs import Clue, ErrorParts, Fault, Stage

ENV = "'onnxdoc env' shows what is installed and what does not fit."
REBUILD = "Rebuild the engine on the machine, and with the TensorRT, that will run it."
TRY_TRTEXEC = "If 'trtexec --loadEngine' runs the engine, the fault is in the program."
REDUCE = "'onnxdoc check' may know the cause, and 'onnxdoc reduce' finds the nodes."
TORCH_CONVERTER = (
    "See that the model runs in PyTorch on these inputs, and that the converter's release goes with "
    "this PyTorch. If so, this is a limit or a defect of the converter: try a later release, leave "
    "the operation to PyTorch (torch_executed_ops), or export to ONNX."
)
MEMORY_GROWTH = "TensorFlow takes nearly all of the GPU: turn on its memory growth."

# Only a program that writes its network layer by layer loads such a file.
LOADS_WTS = r"Loading weights: \S+\.wts"
NEWEST_OPSET = 99

_NAME = re.compile(r"(?<!\S)(?=\S*?(?:[/\\]|::\w+::))\S+")
_SUSPECTS = {
    ("mark all",): "Marking all outputs breaks TensorRT's fusions, so mark only a few.",
    ("usedlacore",): "Build without the DLA first, to see whether it is the cause.",
    ("--sparsity",): "Try it without --sparsity first.",
    ("optimizationlevel",): "Try the default optimization level first.",
    (
        "--int8",
        "--best",
        "quantizelinear",
        "qdq",
    ): "Try it without INT8, or without the Q/DQ nodes there.",
}

of_model = partial(Signature, fault=Fault.MODEL)
of_program = partial(Signature, fault=Fault.PROGRAM)
of_running_program = partial(of_program, stage=Stage.RUN)
of_config = partial(Signature, fault=Fault.CONFIG)
of_machine = partial(Signature, fault=Fault.MACHINE)
of_engine = partial(Signature, fault=Fault.ENGINE)
nearby = partial(Clue, is_nearby=True)


def worded(id: str, fault: Fault | None, start: str, parts: ErrorParts, help: str) -> Reading:
    """A reading of an unlisted error, which ends in that error's own words."""
    message = f"{start}: {parts.reason}." if parts.reason else f"{start}."
    return Reading(message, help, id=id, fault=fault, rules=())


def as_listed(id: str, *tables: Iterable[Signature]) -> Reading:
    """What the signature of that id says, for a line that means the same in other words."""
    same = next(each for table in tables for each in table if each.id == id)
    return Reading(same.message, same.help, same.role, id, fault=same.fault, stage=same.stage)


def by_words(table: Mapping[str, str], text: str) -> str:
    """The first entry whose pattern is in the text, as a sentence and a space."""
    found = (advice for words, advice in table.items() if re.search(words, text, re.IGNORECASE))
    advice = next(found, "")
    return advice and f"{advice} "


def without_names(text: str) -> str:
    """A path or a function's name may hold any word. Only a file's extension is kept."""
    return _NAME.sub(lambda name: "".join(re.findall(r"\.\w+(?=\W*$)", name[0])), text)


def number(text: str | None) -> int | None:
    return int(text) if text and text.isascii() and text.isdecimal() and len(text) < 19 else None


def mentions(log: Log, *words: str) -> bool:
    """Whether the command or a message holds one of the words, which are in lower case."""
    texts = [log.facts.command or "", *(each.text for each in log.sightings)]
    return any(word in text.lower() for text in texts for word in words)


def first_try(log: Log) -> str:
    """The option in the command that most often sets off a defect, as a sentence and a space."""
    around = " ".join(text for each in log.sightings if each.errors for _, text in each.context)
    is_quantized = log.facts.precision == "int8" or bool(
        re.search(r"quantizelinear|\[quantize\]", around.lower())
    )
    for words, advice in _SUSPECTS.items():
        if mentions(log, *words) or (is_quantized and "--int8" in words):
            return f"{advice} "
    return ""


def lines_before(seen: Sighting) -> list[str]:
    """The few that were kept as its context."""
    return [text for number, text in seen.context if number < seen.lines[0]]
