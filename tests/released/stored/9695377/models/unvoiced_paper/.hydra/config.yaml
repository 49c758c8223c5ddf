# cochsep train --config-name THIS_FILE
output: models/unvoiced_paper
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
recipe: paper
seed: 0
bank:
  channels: 8
  low_hz: 50.0
  high_hz: 8000.0
pitch:
  salience: fitted
  refine: false
  sharpness: 5.0
  one_pitch_bonus: 0.0
  transitions:
  - - 0.9
    - 0.1
    - 0.0
  - - 0.01
    - 0.97
    - 0.02
  - - 0.0
    - 0.03
    - 0.97
  step_mean: 0.4
  step_scale: 2.4
  max_step: 20
  jump: 0.0
  candidates: 6
network:
  train: false
  pitch_width: 16
  band_width: 32
  frame_width: 96
  steps: 12000
  batch_size: 6
  uses: 3
  learning_rate: 0.007
  bfloat16: false
  variants: 12
  minutes: 60
  held_out_share: 0.17
features:
  names:
  - pitch
  - gfcc
  - ams
  custom: {}
svm:
  solver: auto
  C: 1
  gamma: 0.01
  folds: 5
  vectors: 12
  max_units: null
  search_units: null
  threshold: accuracy
  smoothing: 0
mixing:
  count: 6
  pairs: 50
  snr_db: 0.0
  augment: 0.0
  noise_snr_db: 10.0
tandem:
  coherence: 0.2
  min_channels: 2
  passes: 50
  train: true
  mixtures: 3
  steps: 200
  compete: true
  segments: true
training_pitch: reference
development_share: 0.3
mask_levels: 2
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
