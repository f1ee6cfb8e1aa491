"""The formats of the state and shuffle topics."""
