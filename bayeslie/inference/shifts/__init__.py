"""Where on the tree the process changes."""
