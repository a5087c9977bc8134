"""Reads an AttributeError on something that is not TensorRT's."""

import re

from onnxdoc.kit import Reading
from onnxdoc.kit.logs import Fault

from ._advice import by_words

_OF_A_MODEL = r"(?:eval|training|to|cuda|half|float|modules|state_dict|parameters)$"
# By the object's type and the attribute's name.
_MIXED_UP = {
    rf"^OrderedDict {_OF_A_MODEL}|^dict (?:eval|training|modules|state_dict)$": (
        "torch.load gave the weights, and not the model: build the model, and call load_state_dict."
    ),
    r"^(?:dict|list|tuple|str|int|float|bytes|bool|OrderedDict|ndarray|Tensor) ": (
        "Pass what that code expects: take the tensor out of the list or the dictionary, or convert "
        "the value. Look at what the data loader or the model returns."
    ),
    r"^Stream (?:handle|cuda_stream|ptr)$": (
        "PyTorch's stream has cuda_stream, PyCUDA's handle and CuPy's ptr: use the right one."
    ),
    r"^ILayer (?!precision|.*output_type)": (
        "get_layer gives the base class: set layer.__class__ to that of its type first."
    ),
    r"^GraphModule save$": "Save a module of the dynamo path with torch_tensorrt.save.",
    r"^(?:_UserObject|AutoTrackable) ": (
        "A SavedModel is no Keras model: call its signatures['serving_default']."
    ),
    r"^(?:Sequential|Functional) output_names$": (
        "tf2onnx does not know Keras 3: export a SavedModel and convert that, or use tf_keras."
    ),
    r"^TRTModule (?!engine|context)": (
        "A converted module can only be called: take anything else from the original model."
    ),
    r"^AutoBackend ": (
        "The engine lacks Ultralytics' metadata: export it with Ultralytics, and give the task."
    ),
}


def mixed_up(line: str, name: str) -> Reading | None:
    """For an object of another kind than the code expects, which no change of release cures."""
    kind = re.search(r"(\w{1,60})' object has no", line)
    advice = by_words(_MIXED_UP, f"{kind[1]} {name}") if kind else ""
    if not (kind and advice):
        return None
    message = f"The program asks for {name} on an object of type {kind[1]}, which has none."
    return Reading(message, advice.strip(), id="program-error")


def not_in_module(module: str, name: str) -> Reading:
    package, _, last = module.rpartition(".")
    package = package.partition(".")[0] or module
    message, is_general = (
        f"The module {module} has no {name}.",
        package not in ("onnx", "tensorflow"),
    )
    if module == "common":
        advice = (
            "Copy common.py from the Python samples of this TensorRT, and uninstall pip's 'common'."
        )
        return Reading(message, advice, id="shadowed-package", fault=Fault.MACHINE)
    if module != "torch.onnx" or name.startswith(("_", "dynamo", "export", "symbolic", "register")):
        user = ", such as onnx-graphsurgeon," * (package == "onnx")
        advice = (
            f"Most often {package} is of another release than its caller expects: update the "
            f"package{user} that uses it, or install the {package} of its time. Next, a file of "
            f"your own hides it, which {package}.__file__ shows."
        )
        return Reading(
            message, advice, id="package-conflict", fault=Fault.MACHINE, is_general=is_general
        )
    advice = (
        f"See whether the name {last} stands for {module} where the package {last} is meant, as "
        f"after 'from {package} import {last}'. Otherwise the code is for another release of "
        f"{package}."
    )
    return Reading(message, advice, id="program-error")
