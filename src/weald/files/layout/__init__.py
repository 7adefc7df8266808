"""Find the header and the data rows among the titles, units, comments and totals of a file."""
