"""The two implementations of the passes over the rows, and the choice between them."""
