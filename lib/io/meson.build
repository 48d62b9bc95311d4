subdir('files')
subdir('images')
