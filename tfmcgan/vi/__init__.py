"""Markov chains inside variational inference (Salimans, Kingma and Welling 2015)."""
