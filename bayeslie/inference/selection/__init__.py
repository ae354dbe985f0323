"""The search for the model that an alignment supports, by maximum likelihood."""
