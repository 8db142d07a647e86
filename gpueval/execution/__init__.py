"""Decides where passes run: on the CPU, a card or both, and on all rows at once or in parts."""
