"""Compile plain loops to near the machine's limit, and explain what limits them."""
