"""Read what `separate` is given: folders, lists, tables and manifests of recordings."""
