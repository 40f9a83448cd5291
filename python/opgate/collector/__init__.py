"""Executes a param-set module for params_to_cases, and reports its entries as plain data."""
