"""What tests and benchmarks share: the shipped cells, a fake controller, and peer renderers."""
