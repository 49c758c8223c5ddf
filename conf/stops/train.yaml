# The keys, with the 2003 paper's values as defaults, are in cochsep/settings.
defaults:
  - keys
  - command
  - recipe: default
  - _self_
