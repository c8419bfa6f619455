"""AMC, the generational and mostly-copying pool that holds Mu's objects."""
