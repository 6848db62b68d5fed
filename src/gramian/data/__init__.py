"""Rows of data: blocks hold some, sources sum functions over them."""
