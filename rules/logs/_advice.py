"""What several tables of messages share."""

from functools import partial

from onnxdoc.kit import Log, Sighting, Signature
from onnxdoc.kit.logs import Fault

ENV = "'onnxdoc env' shows what is installed and what does not fit."
REBUILD = "Rebuild the engine on the machine, and with the TensorRT, that will run it."
TRY_TRTEXEC = "If 'trtexec --loadEngine' runs the engine, the fault is in the program."
REDUCE = "'onnxdoc check' may know the cause, and 'onnxdoc reduce' finds the nodes."

of_model = partial(Signature, fault=Fault.MODEL)
of_program = partial(Signature, fault=Fault.PROGRAM)
of_config = partial(Signature, fault=Fault.CONFIG)
of_machine = partial(Signature, fault=Fault.MACHINE)
of_engine = partial(Signature, fault=Fault.ENGINE)


def number(text: str | None) -> int | None:
    return int(text) if text and text.isascii() and text.isdecimal() and len(text) < 19 else None


def surroundings(seen: Sighting) -> str:
    """The line with its neighbours, in lower case."""
    return " ".join([seen.text, *(text for _, text in seen.context)]).lower()


def mentions(log: Log, *words: str) -> bool:
    """Whether the command or a message holds one of the words, which are in lower case."""
    texts = [log.facts.command or "", *(each.text for each in log.sightings)]
    return any(word in text.lower() for text in texts for word in words)
