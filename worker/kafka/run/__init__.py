"""`twostack run`: the group loop and its transactions."""
