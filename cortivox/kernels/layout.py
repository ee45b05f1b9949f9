"""The arrays that the search reads and writes."""

INSIDE, BEGIN, END, SINGLE = range(4)  # a phone's position in its word
