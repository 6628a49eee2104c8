"""The `Plan` value: how a nest's iterations are ordered, and whether that order is legal."""
