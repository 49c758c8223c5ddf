"""The 2012 paper's whole study: every system under every pitch source, in tables and a figure."""
