# cochsep train --config-name THIS_FILE
output: models/unvoiced_default
device: cpu
cache: cache
corpus: speech
speaker_level: null
mixtures: null
noise: null
rooms: null
more_speech: null
more_noise: null
more_rooms: null
start: null
task: unvoiced
recipe: default
seed: 0
bank:
  channels: 32
  low_hz: 50.0
  high_hz: 8000.0
pitch:
  salience: network
  refine: false
  sharpness: 15.0
  one_pitch_bonus: 8.0
  transitions:
  - - 0.8
    - 0.19
    - 0.01
  - - 0.05
    - 0.85
    - 0.1
  - - 0.01
    - 0.14
    - 0.85
  step_mean: 0.0
  step_scale: 0.7
  max_step: 3
  jump: 0.002
  candidates: 6
network:
  train: true
  pitch_width: 4
  band_width: 4
  frame_width: 8
  steps: 120
  batch_size: 1
  uses: 4
  learning_rate: 0.02
  bfloat16: false
  variants: 12
  minutes: 60
  held_out_share: 0.17
features:
  names:
  - learned
  custom: {}
svm:
  solver: compact
  C: 1
  gamma: 0.01
  folds: 5
  vectors: 12
  max_units: 40000
  search_units: 12000
  threshold: accuracy
  smoothing: 0
mixing:
  count: 6
  pairs: null
  snr_db: 0.0
  augment: 0.5
  noise_snr_db: 10.0
tandem:
  coherence: 0.985
  min_channels: 6
  passes: 50
  train: false
  mixtures: 100
  steps: 1500
  compete: true
  segments: true
training_pitch: reference
development_share: 0.3
mask_levels: 4
scenes:
  reverberant_share: 0.18
  narrow_share: 0.15
  clean_share: 0.65
  silent_share: 0.005
  solo_share: 0.05
  turns_share: 0.05
  level_spread_db: 2.5
  lowest_snr_db: 5.0
  highest_snr_db: 42.0
