"""Who holds a hostname or a queue, as far as the user's own rights show it. Stores nothing."""
