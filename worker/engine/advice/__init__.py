"""Warnings about input that is usable, but probably not what was meant."""
