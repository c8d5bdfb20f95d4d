"""Adversarially trained chains (Song, Zhao and Ermon 2017)."""
