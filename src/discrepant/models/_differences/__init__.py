"""Do two samples have the same network, and which edges differ?"""
