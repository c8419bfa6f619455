"""The table of libc, one subject a module. A program builds only the modules that it uses."""
