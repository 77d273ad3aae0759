"""`make soak`: a stream of pods under faults, judged by an oracle of its own."""
