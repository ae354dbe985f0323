"""Every model as a PyMC model: the Ops, the distributions and `build_model`."""
