"""The commit protocol, which knows no kind. Begin with `round`."""
