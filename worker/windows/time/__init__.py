"""How far time has come, and where steps end."""
