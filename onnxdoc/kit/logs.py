"""What a reader of log lines imports, besides the kit. See docs/kit.md."""

from onnxdoc.diagnosis.log import MAX_LINES, MAX_NAMES, Input, Kernel, Layer, Mark, Scratch, Stage
from onnxdoc.diagnosis.signature import Clue, Fault
from onnxdoc.errors import InputError
from onnxdoc.graph.profile import make_profile
from onnxdoc.logs.grammar import ErrorParts, parts_of
from onnxdoc.logs.state import Line, State, numbers, reads
from onnxdoc.logs.wording import gist, shortened, unprefixed
from onnxdoc.target.platforms import ALIASES

__all__ = ["ALIASES", "MAX_LINES", "MAX_NAMES", "Input", "InputError", "Kernel", "Layer", "Line"]
__all__ += [
    "Clue",
    "ErrorParts",
    "Fault",
    "Mark",
    "Scratch",
    "Stage",
    "State",
    "gist",
    "make_profile",
    "numbers",
    "parts_of",
    "reads",
    "shortened",
    "unprefixed",
]
