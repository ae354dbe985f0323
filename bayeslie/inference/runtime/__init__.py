"""Workers, checkpoints and folders."""
