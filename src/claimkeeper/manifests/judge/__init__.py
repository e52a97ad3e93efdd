"""The rules between objects, over an inventory of records."""
