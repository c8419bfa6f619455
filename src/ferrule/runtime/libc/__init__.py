"""The C library: the host's glibc behind checked wrappers. docs/libc.md is the guide."""
