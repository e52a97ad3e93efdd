"""What a write of a domain, a consumer, a Namespace, a route or a claim asks of a ledger."""
