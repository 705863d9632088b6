"""Log lines: their variables, their parts, and the templates that they share."""
