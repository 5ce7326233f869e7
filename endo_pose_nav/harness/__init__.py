"""The demo and the benchmark, which drive the commands and the nodes from above."""
