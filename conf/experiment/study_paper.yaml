# @package _global_
# The 2012 paper's whole study at its own size, with its exact SVMs:
#   cochsep study experiment=study_paper corpus=TIMIT output=study
mixing:
  count: 500
  pairs: 50
test:
  count: 60
  pairs: 6
svm:
  solver: libsvm
