"""Conversion between models and arrays, tables, CSV files and Gymnasium environments."""
