"""What a task listens to, audio or scores, whole or live."""
