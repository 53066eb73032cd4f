"""DKN: titles, read together with the entities in them, and attention over earlier clicks."""
