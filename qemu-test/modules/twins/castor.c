// SPDX-License-Identifier: GPL-2.0
#define SPIN castor_spin
#include "twin.h"
