# @package _global_
# The bundled clustering of talkers, on the bundled model of the 2012 system. It learns nothing, so
# the corpus only gives its development scores:
#   cochsep train experiment=train_bundled_talkers_paper corpus=speech/extra unvoiced=runs/unvoiced-paper output=runs/talkers-paper
# The bundled card itself is written by experiments/unvoiced_refit_tracker.py, and has no scores.
task: talkers
recipe: paper
mixing:
  count: 12
