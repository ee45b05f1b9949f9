"""EM for a CBHMM: `fitting` runs the steps, and `counts` makes new layers of what each step finds."""
