"""The reader of key files, against GLib itself."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from glib import GLib, needs_glib
from onnxdoc.deployment import key_file
from support import examples

PIECES = [
    *"0179-+.,;;#= \t\\\"'[]:/xeé",
    "\r",
    "\f",
    "\v",
    "\\s",
    "\\;",
    "\\\\",
    "true",
    "True",
    "false",
]
PIECES += ["0x1F", "1e-3", "inf", "2147483648", "255", "key"]
values = st.lists(st.sampled_from(PIECES), max_size=5).map("".join)
lines = st.one_of(
    st.sampled_from(
        ["[property]", "[other] ", " [property]", "# note", "", "; note", "[a", "[]", "[a]b"]
    ),
    st.tuples(
        st.sampled_from(["a=", "a = ", " b=", "a b=", "a[de]=", "a]=", "a: ", "="]), values
    ).map("".join),
    values,
)


def read(kind, text):
    try:
        return key_file.READERS[kind](text)
    except ValueError:
        return None


@needs_glib
@examples(600)
@given(values)
def test_values_are_read_as_glib_reads_them(value):
    text = f"[g]\nk={value}\n"
    written = key_file.parse(text)[0]["g"]["k"].text
    with GLib(text.encode()) as real:
        for kind in key_file.READERS:
            assert read(kind, written) == real.get(kind, "g", "k"), kind


@needs_glib
@examples(400)
@given(st.lists(lines, max_size=4), st.sampled_from(["\n", "\r\n"]), st.booleans(), st.booleans())
def test_files_are_parsed_as_glib_parses_them(body, end, has_header, has_last_end):
    text = end.join(["[property]"] * has_header + body) + end * has_last_end
    root, faults = key_file.parse(text)
    with GLib(text.encode()) as real:
        assert real.is_loaded == (not faults)
        for group in root.children if real.is_loaded else ():
            for key in (each.key for each in group.children if "[" not in each.key):
                assert group[key].text == real.get("text", group.key, key)


@needs_glib
@examples(100)
@given(st.lists(st.text("ab ;\\\n\t\r#=[é", min_size=1), min_size=1, max_size=3))
def test_glib_reads_back_what_was_escaped(names):
    joined = ";".join(key_file.escaped(name, in_list=True) for name in names)
    with GLib(f"[g]\nall={joined}\none={key_file.escaped(names[0])}\n".encode()) as real:
        assert (real.get("strings", "g", "all"), real.get("string", "g", "one")) == (
            names,
            names[0],
        )


@pytest.mark.parametrize(
    ("kind", "text", "value"),
    [
        ("integer", "2 # cameras", 2),
        ("integer", "2# cameras", None),
        ("integer", "9" * 5000, None),
        ("number", "0.5 ", None),
        ("number", "1/255", None),
        ("boolean", "True", None),
        ("boolean", "true ", True),
        ("integers", "3;8;8;", [3, 8, 8]),
        ("integers", "3;8;8; ", [3, 8, 8, 0]),
        ("integers", "3,8,8", None),
        ("string", "C:\\models", None),
        ("strings", "a\\;b;c", ["a;b", "c"]),
    ],
    ids=lambda each: str(each)[:12],
)
def test_values(kind, text, value):
    assert read(kind, text) == value
