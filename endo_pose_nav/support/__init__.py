"""What every package leans on: errors, files, processes and the compiler."""
