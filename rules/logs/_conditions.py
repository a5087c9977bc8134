"""What a failed condition of the network's API means, by the names in it."""

from onnxdoc.kit.logs import Fault

from ._topics import topic

# The first that fits is taken.
CONDITIONS = [
    topic(
        "model-refused",
        r"volume\(.{0,40}\) <=? k?MAX_(?:HUGE_)?TENSOR",
        Fault.MODEL,
        "A tensor has more elements than TensorRT allows, which is 2^31 up to 8.6",
        "Use a smaller input or batch, or split that tensor; a later TensorRT allows more.",
    ),
    topic(
        "layer-refused",
        r"nbSpatialDims == 2",
        None,
        "A convolution or a pooling has another number of spatial axes than 2 or 3",
        "Write one over a single axis as a 2-D one, with a further axis of 1.",
    ),
    topic(
        "layer-refused",
        r"nbInputs ?> ?0(?! && nbInputs <= MAX_EINSUM)",
        None,
        "A layer was given no inputs",
        "The program found none of the tensors that it looks for. Check that the model was parsed, "
        "and export it with the script and the releases that the program names.",
    ),
    topic(
        "layer-refused",
        r"nbOutput(?:Channels|Maps|s) >=? [01]",
        None,
        "A layer was given no output channels, or too many",
        "If the program writes the network layer by layer, check the model size, the class count and "
        "the weights file that it is given, and that it was written for this TensorRT.",
    ),
    topic(
        "builder-setting",
        r"setMaxBatchSize.{0,80}batchSize > 0",
        Fault.CONFIG,
        "The builder's maximum batch size is not positive, or is too large",
        "Give 1 or more, and on the DLA no more than its limit. "
        "A converter takes it from its input, so give one with a fixed batch that is "
        "not empty, or leave that part of the graph out.",
    ),
    topic(
        "implicit-batch",
        r"::add\w+.{0,200}!hasImplicitBatchDimension",
        Fault.PROGRAM,
        "That layer needs an explicit batch, and the network has an implicit one",
        "Create the network with the EXPLICIT_BATCH flag.",
    ),
    topic(
        "precision-constraints",
        r"cannot use precision \w+ (?:with|for)",
        Fault.CONFIG,
        "A precision was set on a layer that computes integers or sizes",
        "Set it only on layers whose tensors are floats.",
    ),
    topic(
        "einsum-form",
        r"MAX_EINSUM_NB_INPUTS",
        Fault.MODEL,
        "An Einsum has more than two inputs",
        "Split it into steps of two, as 'onnxdoc fix' does.",
    ),
    topic(
        "api-misuse",
        r"containsTensor\(",
        Fault.PROGRAM,
        "A layer was given a tensor of another network",
        "Add all inputs and layers to one network.",
    ),
    topic(
        "api-misuse",
        r"isSingleDimension\(",
        Fault.PROGRAM,
        "A layer's axes do not name exactly one axis",
        "They are a bit mask: write 1 << axis.",
    ),
    topic(
        "duplicate-name",
        r"name is already in use",
        Fault.PROGRAM,
        "Two layers or tensors were given one name",
        "Give each a name of its own.",
    ),
    topic(
        "api-misuse",
        r"already set as (?:network-level|an) output",
        Fault.PROGRAM,
        "The program marks a tensor that is an output already",
        "The parser marks the model's outputs itself, so leave out mark_output.",
    ),
    topic(
        "api-misuse",
        r"index\)? < \(?(?:mNetwork\w*\W+)?getNb(?:Inputs|Outputs|Layers)|layerIndex >= 0",
        Fault.PROGRAM,
        "The program asks for an input, an output or a layer that the network lacks",
        "Most often parsing failed and the network is empty: check the result of parse, and print "
        "its errors. Otherwise correct the index.",
    ),
]
