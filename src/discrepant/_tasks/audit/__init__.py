"""`audit`: how faithful synthetic tables are, and whether they copy their training rows."""
