"""The formal subset of the IR, and the interpreter that defines its meaning."""
