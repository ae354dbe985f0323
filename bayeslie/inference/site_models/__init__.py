"""The choice of how sites differ, by maximum likelihood."""
