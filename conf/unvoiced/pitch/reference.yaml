# For evaluate only: Praat's pitch of the clean sources, in place of a tracker.
salience: reference
