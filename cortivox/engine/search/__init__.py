"""From rows of scores to paths of words."""
