"""Each model's parameters and priors, their map to matrices, and the PyMC model that they make."""
