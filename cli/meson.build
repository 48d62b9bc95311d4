cli_include = include_directories('.')

# Shared with the fuzz targets.
cli_parsers = static_library(
  'parsers',
  files('numpy/archive.c', 'numpy/npy.c', 'support/memory.c', 'support/text.c'),
  include_directories: public_include,
  dependencies: zlib,
)

report_style = configuration_data()
report_style.set_quoted('REPORT_STYLE', import('fs').read('report/style.css').replace('\n', '\\n'))

executable(
  'fewshot',
  files(
    'arguments.c',
    'commands/answers.c',
    'commands/edit.c',
    'commands/evaluate.c',
    'commands/info.c',
    'commands/make.c',
    'commands/predict.c',
  'commands/rehearsal.c',
    'data.c',
    'help.c',
    'hub/cache.c',
    'hub/http.c',
    'hub/pull.c',
    'job.c',
    'main.c',
    'numpy/npz_read.c',
    'numpy/npz_write.c',
    'report/evaluation.c',
    'report/gallery.c',
    'report/page.c',
    'report/predictions.c',
    'report/results.c',
  'report/sources.c',
    'support/console.c',
    'support/files.c',
    'support/json.c',
    'support/table.c',
  ),
  configure_file(output: 'report_style.h', configuration: report_style),
  link_with: cli_parsers,
  dependencies: [
    fewshot_dep,
    jansson,
    libm,
    zlib,
    dependency('dl'),
    dependency('libjpeg'),
    dependency('minizip'),
    dependency('nettle'),
    dependency('threads'),
    # Loaded only for a download.
    dependency('libcurl', version: '>=7.85').partial_dependency(compile_args: true, includes: true),
  ],
  install: true,
)

install_man('fewshot.1')
install_data(
  'fewshot.bash',
  rename: 'fewshot',
  install_dir: get_option('datadir') / 'bash-completion/completions',
)
