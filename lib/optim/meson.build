sources += files('batch.c', 'cholesky.c', 'compute.c', 'lbfgs.c', 'optimiser.c', 'unit.c')
