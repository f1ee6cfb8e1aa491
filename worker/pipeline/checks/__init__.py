"""What each key of a pipeline takes, and the rules that join several keys."""
