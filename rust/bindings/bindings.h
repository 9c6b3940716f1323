/* SPDX-License-Identifier: GPL-2.0 */

#include <rdma/ib_cm.h>
#include <rdma/ib_verbs.h>
