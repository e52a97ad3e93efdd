"""A general client of the API server. It knows nothing of claimkeeper's kinds or rules."""
