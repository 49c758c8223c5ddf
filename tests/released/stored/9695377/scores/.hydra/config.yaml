# cochsep evaluate --config-name THIS_FILE
output: scores
device: cpu
cache: cache
task: unvoiced
recipe: null
model: models/unvoiced_default
metrics: []
allow_heard: true
corpus: speech
speaker_level: null
mixtures: null
noise: null
rooms: null
estimates: null
seed: 0
mixing:
  count: 2
  pairs: null
  snr_db: 0.0
  augment: 0.0
  noise_snr_db: 10.0
pitch: null
