"""What is true of resources and their names. Nothing here does I/O or reads a clock."""
