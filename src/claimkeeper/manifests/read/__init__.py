"""From one document to records of its objects, and the faults that each has by itself."""
