"""Array functions for OCT spectra and B-scans."""
