"""claimkeeper on a real API server: its Leases, reads, watches, writes and settings."""
