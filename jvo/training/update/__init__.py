"""The compiled step: one update of the weights, with its phases and its optimiser."""
