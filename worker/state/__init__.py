"""Where items are kept, and how they are stored."""
