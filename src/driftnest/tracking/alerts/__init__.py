"""Tell when someone must look: labels give episodes, and detectors find what labels do not show."""
