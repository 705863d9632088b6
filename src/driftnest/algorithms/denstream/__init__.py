"""DenStream (Cao, Ester, Qian and Zhou 2006).

Fading micro-clusters take in the rows, and DBSCAN groups the heavy ones. Read `online.py` first.
"""
