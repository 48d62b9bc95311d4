core_support = static_library(
  'core-support',
  'guarded.c',
  'network.c',
  'reference.c',
  dependencies: test_support,
)

foreach name : ['gemm', 'graph']
  test(
    name,
    executable('test_' + name, 'test_' + name + '.c', link_with: core_support, dependencies: test_support),
    suite: 'core',
    timeout: 300,
  )
endforeach
