"""The cluster's side of a check: its objects, and what a user may not see of them."""
