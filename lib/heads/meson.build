sources += files(
  'base_statistics.c',
  'base_tensors.c',
  'centroids.c',
  'descent.c',
  'discriminant.c',
  'examples.c',
  'fit.c',
  'gaussians.c',
  'groups.c',
  'head.c',
  'hold_out.c',
  'logistic.c',
  'methods.c',
  'moments.c',
  'novelty.c',
  'predict.c',
  'scores.c',
  'temperature.c',
  'transductive.c',
)

subdir('evaluation')
