"""Tell when someone must look: a control chart finds episodes, and the catalog says what they are."""
