"""The one in-memory IR: types, opcodes, functions, and what reads or checks them."""
