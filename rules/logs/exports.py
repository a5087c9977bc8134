"""A model that PyTorch or tf2onnx cannot export, before TensorRT is reached."""

from onnxdoc.kit import Role, Signature
from onnxdoc.kit.logs import Clue, Stage

from ._advice import nearby, of_config, of_model, of_program

SIGNATURES = [
    of_model(
        "export-failed",
        (
            "Exporting the operator <op> to ONNX opset version",
            "Unsupported: ONNX export of",
            "ONNX export failed",
        ),
        "PyTorch could not export the model[[, because of {op}]]. TensorRT was not reached.",
        "Export at a later opset or with a later PyTorch, or replace that operation.",
    ),
    of_model(
        "export-failed",
        (
            "torch._dynamo.exc.Unsupported:",
            "GuardOnDataDependentSymNode:",
            "Could not guard on data-dependent expression",
            "cannot be used as inputs to control flow",
            "found a fake tensor in the exported program",
        ),
        "PyTorch cannot capture the model as a graph, before TensorRT is reached: {gist}.",
        "Rewrite the code that it names, such as a branch on a tensor's value, or try a later "
        "PyTorch, torch.export with strict=False, or the older exporter (dynamo=False).",
        is_symptom=True,
    ),
    of_config(
        "export-opset",
        ("Unsupported ONNX opset version",),
        "This PyTorch is too old for the opset that was asked for.",
        "Give a lower opset_version, or update PyTorch.",
        stage=Stage.START,
    ),
    of_model(
        "export-failed",
        (
            "Only tuples, lists and Variables",
            "Tracer cannot infer type of",
            "Cannot insert a Tensor that requires grad as a constant",
            "the only valid use of a module is looking up an attribute",
        ),
        "PyTorch cannot trace the model, before TensorRT is reached: {gist}.",
        "Wrap it in a module that takes and returns only tensors, and export that after eval().",
    ),
    of_config(
        "export-opset",
        (
            "No Adapter To Version",
            "No Adapter From Version",
            "Failed to convert the model to the target version",
        ),
        "The model cannot be converted to the opset that was asked for.",
        "Keep the exporter's own opset, which is 18 or later on the dynamo path, or export with "
        "dynamo=False.",
        stage=Stage.START,
    ),
    of_model(
        "export-failed",
        ("Tensorflow op [<>: <op>] is not supported", "Unsupported ops: Counter"),
        "tf2onnx cannot convert an operation[[ ({op})]].",
        "Convert at a later opset or with a later tf2onnx, or replace that operation.",
    ),
    of_program(
        "export-failed",
        ("names provided (<>) exceeded number of",),
        "The export is given more names than the traced graph has inputs or outputs.",
        "Give one name for each; an input that is not used is dropped.",
    ),
    of_config(
        "export-failed",
        ("Constraints violated (<name>)",),
        "The model does not take the range of sizes that was declared for {name}.",
        "Apply the suggested fixes to the dynamic shapes, or remove the size that the model's "
        "code fixes.",
    ),
    Signature(
        "export-axes",
        ("Provided key <name> for dynamic axes is not a valid input/output name",),
        "dynamic_axes names {name}, which is no input or output, so that axis stays fixed.",
        "Use the names in input_names and output_names.",
        Role.RISK,
    ),
]

LOG_CLUES = [
    Clue(
        "export-failed",
        r"FakeTensorQuant",
        "Set TensorQuantizer.use_fb_fake_quant = True, or export inside enable_onnx_export().",
    ),
    Clue(
        "export-failed",
        r"Swish\w*Impl",
        "Call model.set_swish(memory_efficient=False).",
    ),
    Clue(
        "export-failed",
        r"export Python operator",
        "That is an autograd Function: write it in plain operations, or give it a symbolic method.",
    ),
    Clue(
        "export-failed",
        r"adaptive_(?:avg|max)_pool",
        "Use a pool with a fixed kernel and stride, or an input whose size the output's divides.",
    ),
    Clue(
        "export-failed",
        r"_native_multi_head_attention|_transformer_encoder_layer_fwd",
        "Turn off the fused path with torch.backends.mha.set_fastpath_enabled(False).",
    ),
    Clue(
        "export-failed",
        r"(?i)complex|fft",
        "Write it with real numbers, or do that step outside the model.",
    ),
    Clue(
        "export-failed",
        r"quantized::|fused_moving_avg",
        "Export the model with plain fake quantization and its observers off, before it is "
        "converted; or quantize with Model Optimizer.",
    ),
    Clue(
        "export-failed",
        r"of unknown shape|size not accessible",
        "Give that tensor its shape in plain ints, with a reshape.",
    ),
    Clue(
        "export-failed",
        r"requires grad as a constant",
        "Hold submodules in a ModuleList and not in a list or a closure, or turn off "
        "requires_grad.",
    ),
    nearby(
        "export-failed",
        r"_quantizer\.lifted",
        "Export inside Model Optimizer's export_torch_mode().",
    ),
    nearby(
        "export-failed unknown-error",
        r"operator: xformers|flash_attn",
        "Turn xFormers and FlashAttention off for the export.",
    ),
    nearby(
        "input-on-host",
        r"constant_fold",
        "It is the exporter's folding that mixes them: export on the CPU, or with "
        "do_constant_folding=False.",
    ),
    nearby(
        "input-on-host",
        r"(?i)stable-diffusion-webui",
        "Start the web UI without --medvram and --lowvram.",
    ),
]
