"""The nodes' shared plumbing, and their publishers and services."""
