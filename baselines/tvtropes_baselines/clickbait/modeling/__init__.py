"""The type classifier and the span network, with their inputs and training examples."""
