"""Read a table, a column and a cell of any library, and infer each column's kind."""
