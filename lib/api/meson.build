sources += files(
  'backbone.c',
  'calibrator.c',
  'classifier.c',
  'dataset.c',
  'evaluate.c',
  'finetuner.c',
  'library.c',
  'prototypes.c',
  'train.c',
)
