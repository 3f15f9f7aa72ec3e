"""Breaks: faults in one column that counts alone can show, such as nulls, sentinels and changed units."""
