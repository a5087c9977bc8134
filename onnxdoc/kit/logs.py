"""What a reader of log lines imports, besides the kit. See docs/kit.md."""

from onnxdoc.diagnosis.log import MAX_LINES, MAX_NAMES, Input, Kernel, Layer, Mark, Scratch
from onnxdoc.errors import InputError
from onnxdoc.graph.profile import make_profile
from onnxdoc.logs.state import Line, State, numbers, reads
from onnxdoc.logs.wording import shortened, unprefixed
from onnxdoc.target.platforms import ALIASES

__all__ = ["ALIASES", "MAX_LINES", "MAX_NAMES", "Input", "InputError", "Kernel", "Layer", "Line"]
__all__ += [
    "Mark",
    "Scratch",
    "State",
    "make_profile",
    "numbers",
    "reads",
    "shortened",
    "unprefixed",
]
