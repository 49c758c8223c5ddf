# The keys, with the 2012 paper's values as defaults, are in cochsep/study/settings.py.
defaults:
  - keys
  - command
  - features: paper
  - pitch: fitted
  - _self_
tandem:
  compete: true
  segments: true
