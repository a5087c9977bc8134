"""Which Jetson boards have a DLA, and which TensorRT versions can build for it."""

import re

from onnxdoc.errors import InputError
from onnxdoc.target.platforms import ALIASES
from onnxdoc.target.target import Target
from onnxdoc.target.versions import Versions

NO_BOARD = "none"
_BOARDS = {
    **dict.fromkeys(["orin", "agxorin", "orinagx", "orinnx"], "orin"),
    **dict.fromkeys(["xavier", "agxxavier", "xavieragx", "xaviernx"], "xavier"),
    NO_BOARD: NO_BOARD,
}
_WITHOUT_DLA = re.compile("nano|tx[12]|thor")
_TARGETS = {
    "xavier": ([Versions(before="8.6")], "jetpack-4 or jetpack-5"),
    "orin": (
        [Versions("8.4", before="10.8"), Versions("11.4", rtx=False)],
        "jetpack-5, jetpack-6 or jetpack-7.2.2",
    ),
}


def board_named(name: object) -> str:
    """'Jetson AGX Orin 64GB' becomes 'orin'. 'none' turns off what a config file asks for."""
    typed = name.lower() if isinstance(name, str) else ""
    key = re.sub(r"nvidia|jetson|\d+ ?gb|[\s_-]", "", typed)
    if key in _BOARDS:
        return _BOARDS[key]
    if _WITHOUT_DLA.search(key):
        raise InputError(
            f"{name!r} has no DLA; only AGX Orin, Orin NX, AGX Xavier and Xavier NX have one."
        )
    raise InputError(f"--dla takes the board, 'orin' or 'xavier', not {name!r}.")


def require_dla(board: str, target: Target, precision: str) -> None:
    ranges, choices = _TARGETS[board]
    advice = f"For {board.title()}'s DLA, give --target {choices}."
    if target.is_rtx or target in Versions("10.8", before="11.4"):
        raise InputError(f"{target.title} ({target.origin}) does not support DLA. {advice}")
    # 11.5 was released without a JetPack build.
    is_unshipped = target.version == (11, 5) and not target.stands_for
    if is_unshipped or not any(target in each for each in ranges):
        raise InputError(
            f"No JetPack for {board.title()} has {target.title} ({target.origin}). {advice}"
        )
    if (jetson := f"{target.platform}-jetson") in ALIASES:
        raise InputError(f"{target.platform} is for x86, which has no DLA. Give --target {jetson}.")
    if precision == "bf16":
        raise InputError("DLA computes in FP16 or INT8, so --dla cannot take --precision bf16.")
