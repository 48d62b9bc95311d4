# Instruction-set flags reach these objects only.
vector_sources = files('learning.c', 'resample.c')

avx2 = ['-DKERNELS_AVX2', '-mavx2', '-mfma']
avx512 = ['-DKERNELS_AVX512', '-mavx512f', '-mavx512bw', '-mavx512dq', '-mavx512vl', '-mfma']
neon = ['-DKERNELS_NEON']

builds = {'portable': [vector_sources, []]}
if host_machine.cpu_family() == 'x86_64'
  builds += {'avx2': [vector_sources, avx2], 'avx512': [vector_sources, avx512]}
elif host_machine.cpu_family() == 'aarch64'
  builds += {'neon': [vector_sources, neon]}
endif

foreach name, build : builds
  kernel_builds += static_library(
    'kernels-' + name,
    build[0],
    c_args: build[1] + ['-DKERNELS_BUILD=' + name],
    include_directories: internal_include,
    gnu_symbol_visibility: 'hidden',
    pic: true,
  )
endforeach
