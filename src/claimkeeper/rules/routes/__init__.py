"""Who may use a route's hostname: wildcards, claims, and the one verdict on both."""
