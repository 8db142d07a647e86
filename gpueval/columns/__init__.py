"""Describes any array-like as a column, which a back end then adopts."""
