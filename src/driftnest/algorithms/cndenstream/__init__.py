"""CNDenStream (Barddal, Gomes and Enembreck 2015)."""
