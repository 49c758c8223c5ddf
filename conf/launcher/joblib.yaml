# launcher=joblib: jobs side by side on this machine. Change a key with launcher.KEY=VALUE.
# Filled in at the start: a job for each GPU or, without one, for every two cores.
n_jobs: ???
batch_size: 1
