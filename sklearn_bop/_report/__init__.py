"""Render the summary of an audit as text, Markdown, HTML and model-card sections."""
