# cochsep train --config-name THIS_FILE
output: models/talkers_paper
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
recipe: paper
seed: 0
method: clustering
clustering:
  beam: 16
  overlap_weight: 0.5
  least_overlap: 0.03
network:
  train: false
  band_width: 32
  voice_width: 128
  steps: 3800
  adaptation_steps: 200
  batch_size: 3
  uses: 3
  learning_rate: 0.005
  bfloat16: false
  minutes: 300
voices:
  enabled: false
  train: false
  width: 128
  steps: 5000
  batch_size: 2
  uses: 2
  learning_rate: 0.005
  bfloat16: false
  minutes: 300
refiner:
  enabled: false
  train: false
  window_samples: 1024
  band_width: 32
  frame_width: 128
  cell_width: 16
  steps: 3000
  batch_size: 2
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
full_band: false
end_to_end: false
