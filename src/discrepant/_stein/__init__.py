"""Stein tests: does a density, known only through its gradient, fit the rows?"""
