"""The parts of CPython's API that the gateway calls. No object's layout is assumed."""

from __future__ import annotations

from ferrule.runtime.system import (
    Array,
    Int32,
    Record,
    UInt8,
    foreign,
    foreign_variable,
    inline,
    text,
)

release_gil = foreign("PyEval_SaveThread", int)
take_gil = foreign("PyEval_RestoreThread", None, int)
check_signals = foreign("PyErr_CheckSignals", Int32)

retain = foreign("Py_IncRef", None, int)
release = foreign("Py_DecRef", None, int)  # takes 0 too
new_type_of = foreign("PyObject_Type", int, int)
attribute = foreign("PyObject_GenericGetAttr", int, int, int)
intern = foreign("PyUnicode_InternFromString", int, int)
modules = foreign("PyImport_GetModuleDict", int)  # borrowed, as is the next
look_up = foreign("PyDict_GetItem", int, int, int)
attribute_named = foreign("PyObject_GetAttrString", int, int, int)
call_with_tuple = foreign("PyObject_CallObject", int, int, int)
call_with_vector = foreign("PyObject_Vectorcall", int, int, int, int, int)
call_function = foreign("PyObject_CallFunction", int, int, int, ...)
_call_method = foreign("PyObject_CallMethod", int, int, int, int, ...)

error = foreign("PyErr_Occurred", int)
clear_error = foreign("PyErr_Clear", None)
fetch_error = foreign("PyErr_Fetch", None, int, int, int)
normalise_error = foreign("PyErr_NormalizeException", None, int, int, int)
restore_error = foreign("PyErr_Restore", None, int, int, int)
set_error = foreign("PyErr_SetObject", None, int, int)
set_traceback = foreign("PyException_SetTraceback", Int32, int, int)

to_signed = foreign("PyLong_AsLongLongAndOverflow", int, int, int)
to_unsigned = foreign("PyLong_AsUnsignedLongLong", int, int)
to_double = foreign("PyFloat_AsDouble", float, int)
from_signed = foreign("PyLong_FromLongLong", int, int)
from_unsigned = foreign("PyLong_FromUnsignedLongLong", int, int)
from_double = foreign("PyFloat_FromDouble", int, float)
from_boolean = foreign("PyBool_FromLong", int, int)

bytes_of = foreign("PyBytes_AsString", int, int)
utf8_of = foreign("PyUnicode_AsUTF8AndSize", int, int, int)
new_tuple = foreign("PyTuple_New", int, int)
put_in_tuple = foreign("PyTuple_SetItem", Int32, int, int, int)
new_list = foreign("PyList_New", int, int)
append = foreign("PyList_Append", Int32, int, int)
get_buffer = foreign("PyObject_GetBuffer", Int32, int, int, Int32)
release_buffer = foreign("PyBuffer_Release", None, int)

CONTIGUOUS_WITH_FORMAT = 0x3C  # PyBUF_C_CONTIGUOUS | PyBUF_FORMAT


class View(Record):
    """Py_buffer."""

    start: int
    exporter: int
    length: int
    item_size: int
    is_read_only: Int32
    dimensions: Int32
    format: Array[UInt8]
    shape: int
    strides: int
    suboffsets: int
    internal: int


@inline
def call_method(target: int, name: str, template: str, *args: int) -> int:
    return _call_method(target, text(name), text(template), *args)


@inline
def none() -> int:
    return foreign_variable("_Py_NoneStruct")


@inline
def type_of(value: int) -> int:
    """Borrowed."""
    found = new_type_of(value)
    release(found)
    return found
