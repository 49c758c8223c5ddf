# @package _global_
# The best that has been measured at high speed.
defaults:
  - override /features: learned
  - override /pitch: network

recipe: default
training_pitch: tracked
development_share: 0.2
mask_levels: 4
mixing:
  count: 300
  augment: 0.5
svm:
  solver: compact
  vectors: 32
  C: [0.3, 3.0]
  gamma: [0.002, 0.008]
  max_units: 40000
  search_units: 12000
