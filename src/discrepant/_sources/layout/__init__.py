"""Finding the table in a sheet or a text file: its header, and the titles and notes around it."""
