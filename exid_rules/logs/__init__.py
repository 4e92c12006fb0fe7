"""From a file of past decisions to a `Log` of transitions, with every row accounted for."""
