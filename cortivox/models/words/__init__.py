"""From written text to spoken words and their pronunciations."""
