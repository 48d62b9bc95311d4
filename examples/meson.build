foreach name : ['camera', 'classify', 'pretrain']
  executable(name, name + '.c', dependencies: [fewshot_dep, dependency('threads')])
endforeach
