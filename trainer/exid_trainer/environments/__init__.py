"""Gymnasium simulators, for evaluation and for drawing states. Training never imports this."""
