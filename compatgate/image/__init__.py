"""Image names, and what a look-up can tell of an image. No I/O."""
