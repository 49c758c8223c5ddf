# @package _global_
# The best that has been measured. The talkers are separated first, and each track has its own pitch.
defaults:
  - override /features: learned
  - override /pitch: network

recipe: accurate
tracks:
  enabled: true
training_pitch: tracked
development_share: 0.3
mixing:
  count: 160
svm:
  solver: compact
  vectors: 48
  C: 1.0
  gamma: 0.005
  max_units: 40000
  threshold: joint_shared
