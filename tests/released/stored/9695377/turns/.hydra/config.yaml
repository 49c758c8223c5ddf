# cochsep separate --config-name THIS_FILE
output: turns
device: cpu
input: speech/voice1
recipe: null
model: models/talkers_default
channel: null
track: null
column: null
chunk_s: null
task: talkers
layout: folders
format: flac
save:
- audio
- analysis
- rttm
plot: false
manifests: []
talkers: null
