"""Routes to a target, and where the scope is on them."""
