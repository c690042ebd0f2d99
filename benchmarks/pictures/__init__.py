"""The pictures in docs/guide.md."""
