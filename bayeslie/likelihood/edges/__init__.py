"""Edge processes: which matrix each edge has."""
