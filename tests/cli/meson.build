# The command itself is tested by pytest.
foreach format : get_option('cli') ? ['npy', 'zip'] : []
  test(
    'fuzz-' + format,
    executable(
      'fuzz_' + format,
      'fuzz_@0@.c'.format(format),
      'silence.c',
      '../fuzz/replay.c',
      include_directories: ['..', cli_include],
      link_with: cli_parsers,
      dependencies: internals_dep,
    ),
    args: meson.current_source_dir() / 'corpus' / format,
  )
endforeach
