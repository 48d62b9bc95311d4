#include <fewshot.h>
