# @package _global_
# The best that has been measured at high speed.
defaults:
  - override /features: learned
  - override /pitch: network

recipe: default
training_pitch: tracked
development_share: 0.2
mixing:
  augment: 0.5
svm:
  solver: compact
  vectors: 128
  C: [0.03, 0.3]
  gamma: [0.005, 0.02]
  max_units: 60000
  search_units: 15000
