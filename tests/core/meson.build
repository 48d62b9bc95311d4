core_support = static_library(
  'core-support',
  'guarded.c',
  'isolated.c',
  'layers.c',
  'network.c',
  'reference.c',
  dependencies: test_support,
)

foreach name : ['base', 'gemm', 'graph', 'pool', 'random_graphs', 'rows']
  test(
    name,
    executable('test_' + name, 'test_' + name + '.c', link_with: core_support, dependencies: test_support),
    suite: name in ['graph', 'pool'] ? ['core', 'threads'] : 'core',
    timeout: 300,
  )
endforeach
