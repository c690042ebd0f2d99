"""Tracking unseen members of a class with a generative prior, after Ost et al."""
