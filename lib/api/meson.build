sources += files('backbone.c', 'dataset.c', 'library.c', 'train.c')
