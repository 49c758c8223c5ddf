# @package _global_
# The published method. Its other values are the defaults in cochsep/settings.
recipe: paper
mixing:
  pairs: 50
