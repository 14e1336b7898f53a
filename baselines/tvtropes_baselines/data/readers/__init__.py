"""Readers that convert each supported corpus format to documents."""
