"""`--hop`: rewrites a graph for a moving window, so that a run computes only what its newest rows change."""
