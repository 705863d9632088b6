"""Ant colony stream clustering (Fahy, Yang and Gongora 2019)."""
