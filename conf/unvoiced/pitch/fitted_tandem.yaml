# The tandem algorithm, started from the pitch of the fitted tracker.
defaults:
  - fitted

refine: true
