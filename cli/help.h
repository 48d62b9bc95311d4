/* Help, made from the tables of commands and flags and from the library's list of options. */
#pragma once

#include <stdio.h>

#include "arguments.h"

#define DEFAULT_BACKBONE "facebook/dinov2-small"

void print_overview(FILE *out);
bool print_help(const command_info *command);
bool print_options(bool as_json);

bool command_reads_option(const command_info *command, const char *name);
bool is_backbone_option(const char *name);
