# @package _global_
# The learned system: the auditory network finds the stops, and the refiner denoises the speech.
recipe: default
method: network
removes_rumble: true
bank:
  channels: 128
  low_hz: 50.0
  high_hz: 8000.0
network:
  pitch_width: 16
  frame_width: 128
  steps: 3600
  uses: 1
  learning_rate: 0.006
  held_out_share: 0.12
refiner:
  enabled: true
mixing:
  count: 100
# There is one talker, so the transitions to two pitches have probability 0.
pitch:
  salience: network
  sharpness: 6.0
  transitions: [[0.85, 0.15, 0.0], [0.1, 0.9, 0.0], [0.5, 0.5, 0.0]]
  step_mean: 0.0
  step_scale: 0.7
  max_step: 3
  jump: 0.002
  candidates: 6
