"""`compatgate audit`: its steps, and each form of its report."""
