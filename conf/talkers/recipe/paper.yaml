# @package _global_
# Hu and Wang's (2013) clustering, on our own tracker. Its values are the dataclasses' defaults.
recipe: paper
