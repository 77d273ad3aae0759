"""From the layers of an image to what its programs need. Nothing is run, or written under its own path."""
