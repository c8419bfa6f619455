"""One arena, one tracer and two pools, in system Python. docs/collector.md is the guide."""
