"""The built-in aggregates, one monoid a file, and users' own."""
