"""C99, read by pcpp and pycparser."""
