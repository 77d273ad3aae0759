"""Jobs over a whole installation."""
