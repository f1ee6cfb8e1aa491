"""The limit on a process's memory, and the file that takes the state beyond it."""
