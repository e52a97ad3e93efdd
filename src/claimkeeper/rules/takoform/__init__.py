"""The rules on Takoform's kinds: one spelling, one holder, and no dead-letter cycle."""
