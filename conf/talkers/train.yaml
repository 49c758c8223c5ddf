# The keys, with Hu and Wang's values as defaults, are in cochsep/settings.
defaults:
  - keys
  - command
  - recipe: default
  - _self_
