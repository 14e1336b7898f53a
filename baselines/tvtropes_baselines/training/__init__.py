"""The training loop of every neural model, with its inputs and objectives. `settings` imports no torch."""
