"""What compiled programs need at run time, written in system Python."""
