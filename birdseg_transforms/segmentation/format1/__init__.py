"""Runs the adaptive dictionaries of format 1, whose rows must never change. Nothing trains them."""
