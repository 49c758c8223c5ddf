# @package _global_
# The 2012 paper's proposed system, with its exact SVMs:
#   cochsep train experiment=train_paper_unvoiced corpus=TIMIT/TRAIN output=runs/2012
task: unvoiced
recipe: paper
svm:
  solver: libsvm
