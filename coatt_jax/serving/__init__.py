"""The demo page and the HTTP API."""
