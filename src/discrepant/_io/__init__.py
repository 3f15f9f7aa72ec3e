"""Files and data frames -> typed, aligned columns -> arrays."""
