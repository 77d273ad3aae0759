"""What becomes of a pod: `admit`, `decide` and `standing`. No I/O."""
