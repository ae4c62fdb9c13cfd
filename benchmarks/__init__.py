"""The drill and the benchmarks. Run them with `scripts/drill` and `scripts/bench`."""
