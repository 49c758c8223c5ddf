# The keys, with the 2012 paper's values as defaults, are in cochsep/settings.
defaults:
  - keys
  - command
  - features: paper
  - pitch: fitted
  - recipe: default
  - svm: null
  - _self_
tandem:
  compete: true
  segments: true
