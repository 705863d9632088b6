"""CNDenStream (Barddal, Gomes and Enembreck 2015).

DenStream's micro-clusters are the nodes of a network, whose components are the clusters. Read `online.py`
first.
"""
