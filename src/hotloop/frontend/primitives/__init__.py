"""Functions that the compiler implements itself, by emitting IR."""
