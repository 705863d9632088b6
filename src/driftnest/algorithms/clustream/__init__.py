"""CluStream (Aggarwal, Han, Wang and Yu 2003)."""
