"""Pairs of steps in, findings out: what differs in each, and whether it matters."""
