from functools import partial

import numpy as np

from onnxdoc.kit import (
    Adapter,
    Context,
    Example,
    Findings,
    Fix,
    Index,
    Patch,
    Rule,
    Value,
    is_float,
)

from .._shared.narrow_integers import obstacle, regions, widen_interface
from ._nvinfer import CONTEXT, IMAGE

_ASKED = {"request": "float-image"}
_CAMERA = """
    camera (uint8[N,8,6,3] x) => (y) <float[4,3,1,1] w> {
        image = Cast<to=1>(x)
        nchw = Transpose<perm=[0,3,1,2]>(image)
        y = Conv(nchw, w)
    }"""


class FloatImage(Rule):
    """`--request float-image` makes the first input float32, if it is UINT8 or another float.

    nvinfer writes float32 whatever the input's type, so `onnxdoc package` asks for this.
    """

    id = "float-image"
    source = CONTEXT
    serves = ("float_image",)

    def check_model(self, model: Index, context: Context) -> Findings:
        if "float_image" not in context.requests or not model.inputs:
            return
        image = model.inputs[0]
        if image.dtype == np.float32:
            return
        region = next((each for each in regions(model, np.uint8) if image in each.boundary), None)
        reason = obstacle(region, context.target) if region else None
        message, advice = f"The input '{image.name}' is {image.dtype}.", "Take it as float32."
        if reason or not (region or is_float(image.dtype)):
            yield self.error(image, message, advice, reason or "it is neither UINT8 nor a float")
            return
        rewrite = (
            partial(widen_interface, region, wide=np.float32) if region else partial(_cast, image)
        )
        description = f"make '{image.name}' float32"
        fix = Fix.interface(description, rewrite, flag="--request float-image", requested=True)
        yield self.note(image, message, advice, fix)

    flagged = (
        Example(_CAMERA, options=_ASKED),
        Example(IMAGE.replace("float", "float16"), options=_ASKED),
    )
    near_misses = (Example(IMAGE, options=_ASKED),)


def _cast(image: Value, patch: Patch) -> None:
    old = patch.expr(image).dtype
    patch.replace(image, patch.swap_input(image, np.float32).cast(old))
    patch.adapt(
        Adapter.for_input(image.name, lambda x: x.astype(np.float32), lambda x: x.astype(old))
    )
