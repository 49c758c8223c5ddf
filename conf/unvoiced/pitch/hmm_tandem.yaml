# The tandem algorithm, started from the pitch of Jin and Wang's HMM.
salience: correlogram
refine: true
