"""Error metrics and reports."""
