"""Where rows and records are written."""
