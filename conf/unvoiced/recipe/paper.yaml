# @package _global_
# The 2012 paper's system. Its other values are the defaults in cochsep/settings.
recipe: paper
mixing:
  pairs: 50
