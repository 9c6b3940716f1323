// SPDX-License-Identifier: GPL-2.0
/* The trace events, which only C macros can define. */

#include "bindings.h"

#ifndef __BINDGEN__
#define CREATE_TRACE_POINTS
#endif
#include <trace/events/ib_accord.h>

bool accord_trace_state_enabled(void)
{
	return trace_ib_accord_state_enabled();
}

void accord_trace_state(const struct ib_accord_info *info)
{
	trace_ib_accord_state(info);
}
