# @package _global_
# svm=cuml: cuML makes each channel's final fit, on the GPU.
device: cuda
svm:
  solver: cuml
