"""Pages, pictures and the folder of results."""
