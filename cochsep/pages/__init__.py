"""Pictures of separations, and static pages to hear them on."""
