"""Columns whose cells are whole items: texts, vectors or images. Each is one column of a table.

An item's value in the table is its size, a whole number, plus a hash of it as the fraction. So the value
says which item it is, and code that knows nothing of items can treat the column as a number.
"""
