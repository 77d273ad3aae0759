"""Where requirements come from. No I/O."""
