"""An exact rewrite that is tried where the builder, and no rule, has found a fault."""

from collections.abc import Callable
from typing import TypeAlias

from onnxdoc.diagnosis.finding import Fix
from onnxdoc.graph.index import Node
from onnxdoc.target.target import Target

# It gives the fix for a node, or the reason that there is none. A module lists these in `TRIALS`.
Offer: TypeAlias = Callable[[Node, Target], Fix | str]
