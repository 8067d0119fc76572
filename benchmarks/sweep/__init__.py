"""Looks for slow corners: runs each operator in many shapes and types, and sets its cycles against a floor."""
