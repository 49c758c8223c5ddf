# The network's saliences. It already sees context, so the dynamics only smooth its answers.
salience: network
sharpness: 15.0
one_pitch_bonus: 8.0
transitions: [[0.8, 0.19, 0.01], [0.05, 0.85, 0.1], [0.01, 0.14, 0.85]]
step_mean: 0.0
step_scale: 0.7
max_step: 3
jump: 0.002
candidates: 6
