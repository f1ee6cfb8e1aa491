"""Regrouping: what workers send one another through the shuffle topic."""
