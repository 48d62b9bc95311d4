sources += files('blas.c', 'gemm.c')
library_deps += dependency(get_option('blas'))
