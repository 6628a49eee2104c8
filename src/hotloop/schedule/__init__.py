"""Searches for the plan that the model prices lowest."""
