"""`Monitor`: one batch or period after another, judged against a reference."""
