"""The x86-64 back end: from machine-form IR to bytes."""
