"""Renderers that convert a document to HTML, Markdown or terminal output."""
