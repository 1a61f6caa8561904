"""Word the results of an audit, and lay them out as text, Markdown or HTML."""
