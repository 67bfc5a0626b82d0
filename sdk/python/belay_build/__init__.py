"""What `belay plugin build` runs to turn typed Python functions into a component."""
