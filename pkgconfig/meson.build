import('pkgconfig').generate(
  libfewshot,
  name: 'fewshot',
  description: 'Learn image classes from a few examples, on the CPU',
)
