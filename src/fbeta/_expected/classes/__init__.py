"""Deciding among exclusive classes."""
