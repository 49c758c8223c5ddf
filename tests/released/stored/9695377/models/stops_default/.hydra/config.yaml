# cochsep train --config-name THIS_FILE
output: models/stops_default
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
recipe: default
seed: 0
bank:
  channels: 32
  low_hz: 50.0
  high_hz: 8000.0
pitch:
  salience: network
  sharpness: 6.0
  one_pitch_bonus: 0.0
  transitions:
  - - 0.85
    - 0.15
    - 0.0
  - - 0.1
    - 0.9
    - 0.0
  - - 0.5
    - 0.5
    - 0.0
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
  variants: 5
  minutes: 60
  held_out_share: 0.12
method: network
onsets:
  threshold: 45.0
  min_channels: 10
  coincidence_ms: 5.0
  align: true
  position: frame
  region: minimum
bayes:
  densities: fitted
  correlation: pearson
  odds: 1.0
mixing:
  count: 2
  snr_db:
  - 30
  - 20
  synthetic_noise: false
false_stops_per_minute: 120
release_probability: 0.25
refiner:
  enabled: true
  train: true
  window_samples: 384
  band_width: 4
  frame_width: 4
  cell_width: 0
  steps: 20
  batch_size: 1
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
