# cochsep separate --config-name THIS_FILE
output: separated
device: cpu
input: speech/voice0
recipe: null
model: models/unvoiced_default
channel: null
track: null
column: null
chunk_s: null
task: unvoiced
layout: folders
format: wav32
save:
- audio
- analysis
- decisions
- pitchtier
- textgrid
plot: false
manifests: []
talkers: null
