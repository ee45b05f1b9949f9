"""Recognition with a transducer: its search, and what the built-in model adds to it."""
