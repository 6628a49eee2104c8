"""The loop IR: typed, structured, immutable. Every other stage reads or writes it."""
