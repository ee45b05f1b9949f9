"""Speech through the CBHMM.

`vocabulary` turns what a recogniser may say into the graph that `search` decodes. `beliefs` runs the exact filter and
smoother over a recording, and `plot` draws them, with `lettering` for the users' words.
"""
