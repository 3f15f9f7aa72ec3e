"""Tables in and out. Data flow one way: read, type, encode.

`read` gives a `Frame` of stored columns. `cells`, `kinds` and `identifiers` decide what each column is, and
`load` records that in a `Schema`, which encodes rows as a `Table`. `stream` does so a partition at a time.
"""
