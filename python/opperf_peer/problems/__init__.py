"""Problem files, their references and their answers. See docs/problems.md."""
