"""Worked examples with simulators of their own. Run each as `python -m examples.NAME`."""
