# cochsep evaluate --config-name THIS_FILE
output: scores_stops
device: cpu
cache: cache
task: stops
recipe: null
model: models/stops_default
metrics: []
allow_heard: true
corpus: labelled
speaker_level: null
mixtures: null
noise: noise
rooms: null
estimates: null
seed: 0
mixing:
  count: 2
  snr_db:
  - 30
  - 20
  synthetic_noise: false
labels: null
tier: null
