"""The verifier for machines with no GPU: a prompt becomes claims, and a detector checks them."""
