"""Argument checks, array conversion and process exit, which all other packages use."""
