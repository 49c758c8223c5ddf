# The tandem algorithm, started from the pitch of the fitted tracker.
salience: fitted
sharpness: 5.0
candidates: 6
refine: true
