"""Tests, rooting, adequacy and ancestors."""
