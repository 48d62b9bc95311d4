# The codecs that are compiled in or loaded on demand are no concern of a program that links.
unlinked = []
foreach _, codec : header_codecs
  unlinked += codec.name()
endforeach
linked = []
foreach library : library_deps
  if library.type_name() == 'library' or library.name() not in unlinked
    linked += library
  endif
endforeach

import('pkgconfig').generate(
  name: 'fewshot',
  description: 'Learn image classes from a few examples, on the CPU',
  version: meson.project_version(),
  libraries: ['-L${libdir}', '-lfewshot'],
  libraries_private: linked,
)
