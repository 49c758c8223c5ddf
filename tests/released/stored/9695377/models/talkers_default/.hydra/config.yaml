# cochsep train --config-name THIS_FILE
output: models/talkers_default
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
speakers: null
unvoiced: models/unvoiced_default
task: talkers
recipe: default
seed: 0
method: grouping
clustering:
  beam: 16
  overlap_weight: 0.5
  least_overlap: 0.03
network:
  train: true
  band_width: 4
  voice_width: 8
  steps: 10
  adaptation_steps: 200
  batch_size: 1
  uses: 3
  learning_rate: 0.005
  bfloat16: false
  minutes: 300
voices:
  enabled: true
  train: true
  width: 8
  steps: 20
  batch_size: 1
  uses: 2
  learning_rate: 0.005
  bfloat16: false
  minutes: 300
refiner:
  enabled: true
  train: true
  window_samples: 384
  band_width: 4
  frame_width: 4
  cell_width: 4
  steps: 20
  batch_size: 1
  uses: 2
  learning_rate: 0.006
  bfloat16: false
  minutes: 300
scenes:
  reverberant_share: 0.25
  narrow_share: 0.15
  clean_share: 0.65
  silent_share: 0.005
  solo_share: 0.1
  turns_share: 0.08
  level_spread_db: 2.2
  lowest_snr_db: 5.0
  highest_snr_db: 42.0
mixing:
  count: 1
  pairs: null
  snr_db: 0.0
  augment: 0.0
  noise_snr_db: 10.0
development_share: 0.07
full_band: true
end_to_end: false
