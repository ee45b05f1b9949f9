"""What is done: search, recognition, alignment, spotting, training and batches."""
