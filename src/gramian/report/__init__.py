"""Plain results as text, figures and a web page."""
