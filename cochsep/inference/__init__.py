"""Running any model over recordings of any length."""
