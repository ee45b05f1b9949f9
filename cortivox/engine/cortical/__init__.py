"""Speech through the CBHMM.

`search` decodes any vocabulary by the `sums` over an active set, and `active_beliefs` turns those into each layer's
beliefs. `full_layers` writes a small vocabulary out, for exact beliefs and for the `synchronous` modes. `beliefs` runs
either over a recording, and `plot` draws them, with `lettering` for the users' words.
"""
