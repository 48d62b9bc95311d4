sources += files('optimiser.c', 'unit.c')
