"""Everything that runs code to learn about it: checking, profiling, tuning, the machine's rates."""
