"""The reader of config.pbtxt, against Triton's own schema."""

import pytest
from google.protobuf import message_factory, text_format
from hypothesis import given
from hypothesis import strategies as st

from onnxdoc.deployment import pbtxt, triton_schema
from support import examples
from triton_client import model_config, needs_tritonclient, parsed

TEXT = """name: "a" 'b'  # joined
input [
  { name: "x", dims: [3, -1] dims: 8 },
  <name: "y" reshape: { shape: [] }>
]
parameters { key: "k" value: { string_value: "}" } };
input { data_type: 11 }
max_batch_size: 0
cc_model_filenames [{ key: "8.7" value: "orin.plan" }]
"""


def described(message):
    def kind(field):
        if field.enum_type:
            return {each.name: each.number for each in field.enum_type.values}
        return described(field.message_type) if field.message_type else field.type

    empty = message_factory.GetMessageClass(message)()
    return {
        field.name: (
            kind(field),
            hasattr(getattr(empty, field.name), "clear"),
            bool(field.containing_oneof),
        )
        for field in message.fields
    }


def assert_within(theirs, ours, path=""):
    """The client may be older than the server, and so know fewer fields."""
    for name, each in theirs.items():
        if isinstance(each, tuple) and isinstance(each[0], dict):
            assert each[1:] == ours[name][1:], path + name
            assert_within(each[0], ours[name][0], f"{path}{name}.")
        else:
            assert each == ours[name], path + name


@needs_tritonclient
def test_the_schema_has_every_field_of_triton_s():
    assert_within(
        described(model_config().DESCRIPTOR), described(triton_schema.model_config().DESCRIPTOR)
    )


def test_values_and_lines():
    root, faults = pbtxt.parse(TEXT)
    first, second, third = root.all("input")
    assert not faults
    assert [each.line for each in (first, second, third, root["max_batch_size"])] == [3, 4, 7, 8]
    assert (root.get("name"), first.get("dims"), third.get("data_type")) == (
        "ab",
        [3, -1, 8],
        "TYPE_FP32",
    )
    assert (second["reshape"].is_set, first["reshape"].is_set) == (True, False)
    assert root.get("cc_model_filenames") == {"8.7": "orin.plan"}


@pytest.mark.parametrize(
    ("text", "line", "key", "words"),
    [
        ('name: "a"\ninput { dim: [1] }', 2, "dim", "Write 'dims'"),
        ("max_batch_size: 1\n\nmax_batch_size: 2", 3, "max_batch_size", "twice"),
        ("input {\n  data_type: FP16\n}", 2, "data_type", "TYPE_FP16"),
        ("\nname: \u201ca\u201d", 2, "", "U+201C"),
        ("max_batch_size:\u00a08", 1, "", "U+00A0"),
        ("input {\n  dims: [1,\n", 2, "", "integer"),
        ("max_batch_size: 8.5", 1, "max_batch_size", "8.5"),
    ],
)
def test_a_refusal_names_the_line_and_the_field(text, line, key, words):
    [fault] = pbtxt.parse(text)[1]
    assert (fault.at.line, fault.at.key) == (line, key)
    assert words in f"{fault.reason} {fault.help} {fault.expected}"


@needs_tritonclient
@examples(200)
@given(
    st.integers(0, len(TEXT)),
    st.integers(0, 6),
    st.sampled_from(["", *"{}[]<>:,;#'\"\n-1\\", "input"]),
)
def test_a_damaged_text_is_refused_exactly_if_triton_s_schema_refuses_it(at, cut, added):
    text = TEXT[:at] + added + TEXT[at + cut :]
    root, faults = pbtxt.parse(text)
    try:
        message = parsed(text)
    except (text_format.ParseError, ValueError):
        assert faults
    else:
        assert [each.get("dims", []) for each in root.all("input")] == [
            list(e.dims) for e in message.input
        ]
        assert not faults
