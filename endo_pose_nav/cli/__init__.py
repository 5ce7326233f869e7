"""The endo-pose-nav command, one module for each subcommand."""
