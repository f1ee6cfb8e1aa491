"""How each system is installed, started and watched. The peers' own programs are in peers/."""
