sources += files('episodes.c', 'folds.c', 'metrics.c', 'outcomes.c', 'sampler.c', 'test_set.c')
