"""Several machines in one warehouse: who reports, and what each spends."""
