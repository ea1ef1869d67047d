"""Attention pictures, the HTML report and the demo page."""
