"""One model for many keys."""
