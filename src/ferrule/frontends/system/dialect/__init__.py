"""What system Python can call on. `ferrule.runtime.system` offers it all under one name."""
