"""The graph, its operations, the targets, ranges and evaluation."""
