"""`twostack replay`: the engine, driven over files."""
