"""The simulated example behind `demo` and `open --example`."""
