// SPDX-License-Identifier: GPL-2.0
#define SPIN pollux_spin
#include "twin.h"
