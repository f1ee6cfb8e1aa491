"""What every other package may use: errors, values, times and users' code."""
