"""The offline RL methods that the ExID paper compares with."""
