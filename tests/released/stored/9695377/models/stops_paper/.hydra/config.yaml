# cochsep train --config-name THIS_FILE
output: models/stops_paper
device: cpu
cache: cache
corpus: labelled
speaker_level: null
mixtures: null
noise: noise
rooms: null
more_speech: null
more_noise: null
more_rooms: null
start: null
labels: null
tier: null
task: stops
recipe: paper
seed: 0
bank:
  channels: 50
  low_hz: 80.0
  high_hz: 7000.0
pitch:
  salience: correlogram
  sharpness: 50.0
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
  candidates: 64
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
method: onsets
onsets:
  threshold: 45.0
  min_channels: 4
  coincidence_ms: 5.0
  align: true
  position: frame
  region: minimum
bayes:
  densities: fitted
  correlation: pearson
  odds: 1.0
mixing:
  count: 120
  snr_db:
  - 30.0
  - 20.0
  - 10.0
  - 0.0
  synthetic_noise: false
false_stops_per_minute: 36.0
release_probability: 0.25
refiner:
  enabled: false
  train: false
  window_samples: 640
  band_width: 32
  frame_width: 128
  cell_width: 0
  steps: 3000
  batch_size: 8
  uses: 5
  learning_rate: 0.006
  bfloat16: false
  minutes: 300
scenes:
  reverberant_share: 0.2
  narrow_share: 0.12
  clean_share: 0.06
  silent_share: 0.02
  solo_share: 0.1
  turns_share: 0.15
  level_spread_db: 2.5
  lowest_snr_db: -5.0
  highest_snr_db: 42.0
