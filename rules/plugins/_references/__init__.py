"""NumPy references for the stock plugins, after NVIDIA's source.

They are written as plain loops and share nothing with the replacements, so that each checks the other.
"""

from . import anchors, layers, nms  # noqa: F401 (each registers its references)
