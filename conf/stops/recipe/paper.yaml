# @package _global_
# Our reading of the 2003 paper. Its other values are the defaults in cochsep/tasks/stops/settings.py.
recipe: paper
onsets:
  align: false
  align_voiced: true
  input_rms: 3162.0  # Not from the paper, which gives no scale: fitted to its Table 1.
  candidates: every_frame
bayes:
  densities: published
