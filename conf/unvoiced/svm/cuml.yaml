# @package _global_
# svm=cuml: the recipe's own grid of C and gamma, solved exactly on the GPU.
device: cuda
svm:
  solver: cuml
