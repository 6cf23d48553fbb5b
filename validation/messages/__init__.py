"""The text of findings: what was observed, and the next step."""
