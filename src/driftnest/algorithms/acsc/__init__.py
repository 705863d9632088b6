"""Ant colony stream clustering (Fahy, Yang and Gongora 2019).

Each window is clustered afresh: rows form rough clusters, and ants sort their micro-clusters between them.
Read `engine.py` first.
"""
