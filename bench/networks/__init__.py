"""The benchmark networks in PyTorch, with seeded weights."""
