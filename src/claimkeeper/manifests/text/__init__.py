"""Files, YAML documents, places in them, and findings. Nothing here judges an object."""
