"""Markov chains on the compiled log density."""
