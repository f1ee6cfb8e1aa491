"""What the compiled readers of all formats share."""
