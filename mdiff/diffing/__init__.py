"""Graphs in, a Diff out: normalise each side, align the steps, judge each pair."""
