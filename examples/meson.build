foreach name : ['camera', 'classify']
  executable(name, name + '.c', dependencies: [fewshot_dep, dependency('threads')])
endforeach
