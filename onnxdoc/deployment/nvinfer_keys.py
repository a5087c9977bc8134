"""The keys that nvinfer reads, by the type of their values. From DeepStream 9.1's parsers."""


def _by_key(**keys_by_type: str) -> dict[str, str]:
    return {key: kind for kind, keys in keys_by_type.items() for key in keys.split()}


PROPERTY_KEYS = _by_key(
    integer="""
        auto-inc-mem batch-size cluster-mode disable-output-host-copy dump-input-tensor
        dump-output-tensor gie-unique-id gpu-id input-object-max-height input-object-max-width
        input-object-min-height input-object-min-width interval max-gpu-mem-per model-color-format
        network-input-order network-mode network-type num-detected-classes operate-on-gie-id
        overwrite-input-tensor overwrite-output-tensor process-mode scaling-compute-hw
        scaling-filter secondary-reinfer-interval segmentation-output-order stabilize-buffer-count
        tensor-meta-pool-size uff-input-order use-dla-core workspace-size""",
    number="classifier-threshold net-scale-factor segmentation-threshold",
    boolean="""
        classifier-async-mode crop-objects-to-roi-boundary enable-dbscan enable-dla
        force-implicit-batch-dim input-tensor-from-meta is-classifier maintain-aspect-ratio
        output-instance-mask output-tensor-meta raw-output-file-write strongly-typed
        symmetric-padding warmup-engine""",
    string="""
        classifier-type custom-lib-path custom-network-config dynamic-properties
        engine-create-func-name int8-calib-file ip-tensor-file labelfile-path mean-file
        model-engine-file model-file onnx-file parse-bbox-func-name
        parse-bbox-instance-mask-func-name parse-classifier-func-name parse-segmentation-func-name
        proto-file tlt-encoded-model tlt-model-key uff-file uff-input-blob-name""",
    strings="layer-device-precision op-tensor-files output-blob-names output-io-formats",
    integers="filter-out-class-ids infer-dims input-dims operate-on-class-ids uff-input-dims",
    numbers="offsets",
)
CLASS_KEYS = _by_key(
    integer="""
        detected-max-h detected-max-w detected-min-h detected-min-w group-threshold minBoxes
        roi-bottom-offset roi-top-offset topk""",
    number="""
        dbscan-min-score eps nms-iou-threshold post-cluster-threshold pre-cluster-threshold
        threshold""",
    numbers="bg-color border-color",
)
DEPRECATED = {
    "enable-dbscan": "cluster-mode",
    "input-dims": "infer-dims",
    "is-classifier": "network-type",
    "threshold": "pre-cluster-threshold",
    "uff-input-dims": "infer-dims",
}
"""Each with the key that replaces it. Only a key file has them."""
