"""Ways to notice something that the labels do not show. Each is a kernel with the same arguments."""
