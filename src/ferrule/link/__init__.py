"""Objects, and the two ways to run them: loaded in this process, or written as ELF."""
