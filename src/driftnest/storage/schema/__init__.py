"""What the current format holds, field by field. A change here needs an upgrade from the last release."""
