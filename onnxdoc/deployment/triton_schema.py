"""The fields of Triton's ModelConfig, so that protobuf can read a config with no gRPC installed.

The text format needs only names and types. A test holds them to Triton's own client.
"""

from functools import cache
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_Field = descriptor_pb2.FieldDescriptorProto

# Names count from 0.
_ENUMS = {
    "DataType": """TYPE_INVALID TYPE_BOOL TYPE_UINT8 TYPE_UINT16 TYPE_UINT32 TYPE_UINT64 TYPE_INT8
        TYPE_INT16 TYPE_INT32 TYPE_INT64 TYPE_FP16 TYPE_FP32 TYPE_FP64 TYPE_STRING TYPE_BF16""",
    "Format": "FORMAT_NONE FORMAT_NHWC FORMAT_NCHW",
    "GroupKind": "KIND_AUTO KIND_GPU KIND_CPU KIND_MODEL",
    "DeviceKind": "KIND_NVDLA",
    "BatchInputKind": """BATCH_ELEMENT_COUNT BATCH_ACCUMULATED_ELEMENT_COUNT
        BATCH_ACCUMULATED_ELEMENT_COUNT_WITH_ZERO BATCH_MAX_ELEMENT_COUNT_AS_SHAPE BATCH_ITEM_SHAPE
        BATCH_ITEM_SHAPE_FLATTEN""",
    "BatchOutputKind": "BATCH_SCATTER_WITH_INPUT_SHAPE",
    "Priority": "PRIORITY_DEFAULT PRIORITY_MAX PRIORITY_MIN",
    "TimeoutAction": "REJECT DELAY",
    "ControlKind": """CONTROL_SEQUENCE_START CONTROL_SEQUENCE_READY CONTROL_SEQUENCE_END
        CONTROL_SEQUENCE_CORRID""",
}
# name:type, where the type is string if none is given. '*' repeats it, 'key>value' is a map, and
# the fields that start with '|' exclude each other.
_MESSAGES = {
    "ModelConfig": """name platform backend runtime version_policy:VersionPolicy
        max_batch_size:int32 input:*Input output:*Output batch_input:*BatchInput
        batch_output:*BatchOutput optimization:Optimization |dynamic_batching:DynamicBatching
        |sequence_batching:SequenceBatching |ensemble_scheduling:Ensemble instance_group:*Group
        default_model_filename cc_model_filenames:string>string metric_tags:string>string
        parameters:string>Parameter model_warmup:*Warmup model_operations:Operations
        model_transaction_policy:Transactions model_repository_agents:Agents response_cache:Switch
        model_metrics:Metrics""",
    "Input": """name data_type:DataType format:Format dims:*int64 reshape:Reshape
        is_shape_tensor:bool allow_ragged_batch:bool optional:bool is_non_linear_format_io:bool""",
    "Output": """name data_type:DataType dims:*int64 label_filename reshape:Reshape
        is_shape_tensor:bool is_non_linear_format_io:bool""",
    "Reshape": "shape:*int64",
    "BatchInput": "kind:BatchInputKind target_name:*string data_type:DataType source_input:*string",
    "BatchOutput": "target_name:*string kind:BatchOutputKind source_input:*string",
    "Group": """name count:int32 gpus:*int32 kind:GroupKind profile:*string rate_limiter:RateLimiter
        passive:bool secondary_devices:*Device host_policy""",
    "Device": "kind:DeviceKind device_id:int64",
    "RateLimiter": "resources:*Resource priority:uint32",
    "Resource": "name global:bool count:uint32",
    "VersionPolicy": "|latest:Latest |all:All |specific:Specific",
    "Latest": "num_versions:uint32",
    "All": "",
    "Specific": "versions:*int64",
    "Optimization": """graph:Level priority:Priority cuda:Cuda execution_accelerators:Accelerators
        input_pinned_memory:Switch output_pinned_memory:Switch eager_batching:bool
        gather_kernel_buffer_threshold:uint32""",
    "Level": "level:int32",
    "Cuda": "graphs:bool busy_wait_events:bool graph_spec:*GraphSpec output_copy_stream:bool",
    "GraphSpec": "batch_size:int32 input:string>Shape graph_lower_bound:LowerBound",
    "LowerBound": "batch_size:int32 input:string>Shape",
    "Shape": "dim:*int64",
    "Accelerators": "gpu_execution_accelerator:*Named cpu_execution_accelerator:*Named",
    "Named": "name parameters:string>string",
    "Switch": "enable:bool",
    "DynamicBatching": """preferred_batch_size:*int32 max_queue_delay_microseconds:uint64
        preserve_ordering:bool priority_levels:uint64 default_priority_level:uint64
        default_queue_policy:QueuePolicy priority_queue_policy:uint64>QueuePolicy""",
    "QueuePolicy": """timeout_action:TimeoutAction default_timeout_microseconds:uint64
        allow_timeout_override:bool max_queue_size:uint32""",
    "SequenceBatching": """|direct:Direct |oldest:Oldest max_sequence_idle_microseconds:uint64
        control_input:*ControlInput state:*State iterative_sequence:bool""",
    "Direct": "max_queue_delay_microseconds:uint64 minimum_slot_utilization:float",
    "Oldest": """max_candidate_sequences:int32 preferred_batch_size:*int32
        max_queue_delay_microseconds:uint64 preserve_ordering:bool""",
    "ControlInput": "name control:*Control",
    "Control": """kind:ControlKind int32_false_true:*int32 fp32_false_true:*float
        bool_false_true:*bool data_type:DataType""",
    "State": """input_name output_name data_type:DataType dims:*int64 initial_state:*InitialState
        use_same_buffer_for_input_output:bool use_growable_memory:bool""",
    "InitialState": "data_type:DataType dims:*int64 |zero_data:bool |data_file name",
    "Ensemble": "step:*Step max_inflight_requests:uint32",
    "Step": """model_name model_version:int64 input_map:string>string output_map:string>string
        model_namespace""",
    "Parameter": "string_value",
    "Warmup": "name batch_size:uint32 inputs:string>WarmupInput count:uint32",
    "WarmupInput": "data_type:DataType dims:*int64 |zero_data:bool |random_data:bool |input_data_file",
    "Operations": "op_library_filename:*string",
    "Transactions": "decoupled:bool",
    "Agents": "agents:*Named",
    "Metrics": "metric_control:*MetricControl",
    "MetricControl": "metric_identifier:MetricIdentifier |histogram_options:Histogram",
    "MetricIdentifier": "family",
    "Histogram": "buckets:*double",
}


def model_config() -> Any:
    """The class of the message."""
    return _classes()["ModelConfig"]


@cache
def _classes() -> dict[str, Any]:
    """All are kept, since protobuf lets the garbage collector take those that nothing holds."""
    file = descriptor_pb2.FileDescriptorProto(name="triton.proto", syntax="proto3")
    for name, words in _ENUMS.items():
        values = file.enum_type.add(name=name).value
        for number, word in enumerate(words.split()):
            values.add(name=word, number=number)
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for each in fields.split():
            _add_field(message, each)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return dict(message_factory.GetMessageClassesForFiles([file.name], pool))


def _add_field(message: descriptor_pb2.DescriptorProto, entry: str) -> None:
    name, _, kind = entry.lstrip("|").partition(":")
    field = message.field.add(name=name, number=len(message.field) + 1)
    field.label = _Field.LABEL_REPEATED if {"*", ">"} & set(kind) else _Field.LABEL_OPTIONAL
    kind = kind.lstrip("*") or "string"
    if ">" in kind:
        pair = message.nested_type.add(name=f"{name.title().replace('_', '')}Entry")
        pair.options.map_entry = True
        for part, its_kind in zip(("key", "value"), kind.split(">"), strict=True):
            _add_field(pair, f"{part}:{its_kind}")
        kind = f"{message.name}.{pair.name}"
    if kind[0].isupper():
        field.type = _Field.TYPE_ENUM if kind in _ENUMS else _Field.TYPE_MESSAGE
        field.type_name = f".{kind}"
    else:
        field.type = getattr(_Field, f"TYPE_{kind.upper()}")
    if entry[0] == "|":
        field.oneof_index = 0
        if not message.oneof_decl:
            message.oneof_decl.add(name="choice")


def words() -> dict[str, list[str]]:
    """The fields of each message and the names of each enum, for suggestions."""
    return {
        name: [each.lstrip("|").partition(":")[0] for each in text.split()]
        for name, text in (_MESSAGES | _ENUMS).items()
    }
