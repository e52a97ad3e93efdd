"""What a whole repository adds to its files: kustomizations, deployers, and what goes unread."""
