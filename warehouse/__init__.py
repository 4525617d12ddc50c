"""Table schemas, the layout of a warehouse, and safe reads and writes of it."""
