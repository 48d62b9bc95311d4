sources += files('safetensors.c', 'saved.c')
