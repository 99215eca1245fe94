"""The live page, its server, and the histories behind every view."""
