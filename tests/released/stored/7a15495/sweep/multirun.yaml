hydra:
  run:
    dir: .
  sweep:
    dir: ${output}
    subdir: .
  launcher:
    _target_: hydra._internal.core_plugins.basic_launcher.BasicLauncher
  sweeper:
    _target_: hydra._internal.core_plugins.basic_sweeper.BasicSweeper
    max_batch_size: null
    params: null
  help:
    app_name: ${hydra.job.name}
    header: '${hydra.help.app_name} is powered by Hydra.

      '
    footer: 'Powered by Hydra (https://hydra.cc)

      Use --hydra-help to view Hydra specific help

      '
    template: 'usage: cochsep ${hydra.job.name} [-m] key=value ...


      Keys and their defaults (??? is required):


      $CONFIG

      Groups (for train; evaluate takes pitch):


      $APP_CONFIG_GROUPS

      With -m: launcher=joblib or slurm, and sweeper=optuna

      '
  hydra_help:
    template: 'Hydra (${hydra.runtime.version})

      See https://hydra.cc for more info.


      == Flags ==

      $FLAGS_HELP


      == Configuration groups ==

      Compose your configuration from those groups (For example, append hydra/job_logging=disabled
      to command line)


      $HYDRA_CONFIG_GROUPS


      Use ''--cfg hydra'' to Show the Hydra config.

      '
    hydra_help: ???
  hydra_logging:
    version: 1
    formatters:
      simple:
        format: '[%(asctime)s][HYDRA] %(message)s'
    handlers:
      console:
        class: logging.StreamHandler
        formatter: simple
        stream: ext://sys.stdout
    root:
      level: WARNING
      handlers:
      - console
    loggers:
      logging_example:
        level: DEBUG
      hydra:
        level: INFO
      hydra_plugins:
        level: INFO
    disable_existing_loggers: false
  job_logging:
    version: 1
    root: null
    disable_existing_loggers: false
  env: {}
  mode: MULTIRUN
  searchpath: []
  callbacks:
    start:
      _target_: cochsep.cli.sweep.Start
  output_subdir: null
  overrides:
    hydra:
    - hydra.mode=MULTIRUN
    task:
    - corpus="speech"
    - recipe=paper
    - features=pitch
    - bank.channels=3
    - pitch.one_pitch_bonus=-20,0
    - mixing.count=4
    - svm.C=1
    - svm.gamma=0.01
    - svm.vectors=12
    - development_share=0.3
    - output="sweep"
    - cache="cache"
    - device=cpu
  job:
    name: train
    chdir: false
    override_dirname: bank.channels=3,cache="cache",corpus="speech",development_share=0.3,device=cpu,features=pitch,mixing.count=4,output="sweep",pitch.one_pitch_bonus=-20,0,recipe=paper,svm.C=1,svm.gamma=0.01,svm.vectors=12
    id: ???
    num: ???
    config_name: train
    env_set: {}
    env_copy: []
    config:
      override_dirname:
        kv_sep: '='
        item_sep: ','
        exclude_keys: []
  runtime:
    version: 1.3.8
    version_base: '1.3'
    cwd: @HERE@
    config_sources:
    - path: hydra.conf
      schema: pkg
      provider: hydra
    - path: /installed/conf/unvoiced
      schema: file
      provider: main
    - path: ''
      schema: structured
      provider: schema
    output_dir: ???
    choices:
      svm: null
      recipe: paper
      pitch: correlogram
      features: pitch
      hydra/env: default
      hydra/callbacks: null
      hydra/job_logging: none
      hydra/hydra_logging: default
      hydra/hydra_help: default
      hydra/help: default
      hydra/sweeper: basic
      hydra/launcher: basic
      hydra/output: default
  verbose: false
task: unvoiced
recipe: paper
seed: 0
bank:
  channels: 3
  low_hz: 50.0
  high_hz: 8000.0
pitch:
  salience: correlogram
  refine: false
  sharpness: 50.0
  one_pitch_bonus: 0.0
  transitions:
  - - 0.9
    - 0.1
    - 0.0
  - - 0.01
    - 0.97
    - 0.02
  - - 0.0
    - 0.03
    - 0.97
  step_mean: 0.4
  step_scale: 2.4
  max_step: 20
  jump: 0.0
  candidates: 64
network:
  train: false
  pitch_width: 16
  band_width: 32
  frame_width: 96
  steps: 12000
  batch_size: 6
  uses: 3
  learning_rate: 0.007
  bfloat16: false
  variants: 12
  minutes: 60
  held_out_share: 0.17
features:
  names:
  - pitch
  custom: {}
svm:
  solver: auto
  C: 1
  gamma: 0.01
  folds: 5
  vectors: 12
  max_units: null
  search_units: null
  threshold: accuracy
mixing:
  count: 4
  pairs: 50
  snr_db: 0.0
  augment: 0.0
tandem:
  coherence: 0.985
  min_channels: 6
  passes: 50
  train: false
  mixtures: 100
  steps: 1500
training_pitch: reference
development_share: 0.3
mask_levels: 2
output: sweep
device: cpu
corpus: speech
speaker_level: null
mixtures: null
cache: cache
overwrite: false
shards: 1
shard: null
