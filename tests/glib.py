"""GLib's own reader of key files, which nvinfer uses."""

import ctypes
import ctypes.util
from ctypes import POINTER, byref, c_char_p, c_double, c_int, c_size_t, c_void_p

import pytest

_NAME = ctypes.util.find_library("glib-2.0")
_LIBRARY = ctypes.CDLL(_NAME) if _NAME else None
needs_glib = pytest.mark.skipif(not _LIBRARY, reason="GLib is not installed")

_GETTERS = {
    "text": ("value", c_char_p, bytes.decode),
    "string": ("string", c_char_p, bytes.decode),
    "integer": ("integer", c_int, int),
    "number": ("double", c_double, float),
    "boolean": ("boolean", c_int, bool),
}


class GLib:
    def __init__(self, data):
        _LIBRARY.g_key_file_new.restype = c_void_p
        self._file = c_void_p(_LIBRARY.g_key_file_new())
        loaded = _LIBRARY.g_key_file_load_from_data(self._file, data, c_size_t(len(data)), 0, None)
        self.is_loaded = bool(loaded)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        _LIBRARY.g_key_file_free(self._file)

    def get(self, kind, group, key):
        """None if GLib reports an error. A kind that ends in 's' is a list."""
        is_list = kind.endswith("s")
        name, c_type, convert = _GETTERS[kind.removesuffix("s")]
        function = _LIBRARY[f"g_key_file_get_{name}{'_list' * is_list}"]
        function.restype = POINTER(c_type) if is_list else c_type
        length, error = c_size_t(), c_void_p()
        rest = [byref(length)] * is_list + [byref(error)]
        value = function(self._file, group.encode(), key.encode(), *rest)
        if error:
            return None
        return [convert(value[at]) for at in range(length.value)] if is_list else convert(value)
