"""Speech through the CBHMM: its search, its beliefs and their picture."""
