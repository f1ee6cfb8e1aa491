"""Made-up traffic, for `twostack demo` and the compose stack."""
