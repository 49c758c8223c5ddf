# Hydra's settings for every verb: short help, and no files of Hydra's own in a single run.
defaults:
  - override hydra/job_logging: none
  - _self_

hydra:
  output_subdir: null
  run:
    dir: ${output}
  sweep:
    dir: ${output}
    subdir: .
  # Launchers and sweepers may say what they do. Other libraries may only warn.
  hydra_logging:
    root:
      level: WARNING
    loggers:
      hydra:
        level: INFO
      hydra_plugins:
        level: INFO
  job:
    chdir: false
  help:
    template: |
      usage: cochsep ${hydra.job.name} [-m] key=value ...

      Keys and their defaults (??? is required):

      $CONFIG
      Groups, as in GROUP=OPTION:

      $APP_CONFIG_GROUPS
      --hydra-help lists Hydra's flags, such as -m, --cfg and --config-dir.
