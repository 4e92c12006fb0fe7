"""The screens, and what they are built from. Only these and the server import NiceGUI."""
