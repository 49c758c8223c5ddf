# @package _global_
# Hu and Wang's (2013) clustering, which always gives two talkers:
#   cochsep train experiment=train_paper_talkers corpus=speech output=runs/2013
task: talkers
recipe: paper
clustering:
  least_overlap: 0.0
