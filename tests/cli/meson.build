# The command itself is tested by pytest.
if get_option('cli')
  test(
    'fuzz-npy',
    executable(
      'fuzz_npy',
      'fuzz_npy.c',
      '../fuzz/replay.c',
      npy_sources,
      include_directories: ['..', cli_include],
      dependencies: internals_dep,
    ),
    args: meson.current_source_dir() / 'corpus/npy',
  )
endif
