"""Validated plain data: factors, CPTs and the graph."""
