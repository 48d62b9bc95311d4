sources += files('tensor.c')
