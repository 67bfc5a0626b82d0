"""Turns typed Python functions into tools, and fits Python to the sandbox."""
