"""What suits a kind of model: the types of its settings, and the one scorer of confidences."""
