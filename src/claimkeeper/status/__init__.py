"""Judging what is stored already. Admission never depends on it."""
