foreach name : ['gemm']
  test(
    name,
    executable('test_' + name, 'test_' + name + '.c', 'guarded.c', dependencies: test_support),
    suite: 'core',
    timeout: 300,
  )
endforeach
